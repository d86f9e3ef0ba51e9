"""Reading and writing files: logs and item tables in, and saved priors and agents both ways."""
