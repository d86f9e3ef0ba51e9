"""Priors from data: empirical Bayes on a log, and diffusions trained on estimates.

For `empirical_bayes.py`, `standard.py` frees the columns of their `units.py`, `hyperprior.py` is
the weak prior, and `mode.py` runs the `search.py` for the scales and each action's `dispersion.py`.
`wild.py` and `contradiction.py` say when data do not fit.

`training.py` has the steps to a diffusion: a `pool.py` of past actions, their mixture by
`deconvolution.py`, the network of `denoising.py`, and its `leads.py`. `diffusion.py` imports a
user's own, with its `schedule.py` and `predictor_checks.py`.
"""
