"""Off-policy evaluation: what a policy would have earned on the rounds of a log."""
