"""What every Monte Carlo method here shares: weights, weighted draws, and how precise they are.

`draws.py` weighs, pools and resamples draws, and says what they are worth. `precision.py` says what
they must be worth.
"""
