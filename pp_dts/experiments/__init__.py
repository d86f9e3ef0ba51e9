"""Policies played against each other on simulated problems, and the bound on their regret."""
