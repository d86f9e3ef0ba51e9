"""Is a posterior right? Comparison with a reference, and calibration without one.

For `compare.py`, `trial.py` runs a method, `reading.py` takes a user's draws and `truth.py` gives
the truth's. `verdict.py` then scores the `parts.py`, and `blame.py` says where the error starts.
"""
