"""`Posterior.explain`: what a fit computed, told step by step. Nothing here solves anything.

`up.py` and `down.py` put the steps into words, and `panels.py` into arrays for a picture.
"""
