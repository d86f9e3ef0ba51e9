"""Monte Carlo on the true model, where a fast posterior has a doubt.

`refine.py` has the order of the steps, `weigh.py` proposes and weighs, and `move.py` calls the
reference's kernels.
"""
