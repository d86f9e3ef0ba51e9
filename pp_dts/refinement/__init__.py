"""Monte Carlo on the true model, where a fast posterior has a doubt."""
