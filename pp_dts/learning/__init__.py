"""Priors from data: empirical Bayes on a log, and diffusions trained on estimates."""
