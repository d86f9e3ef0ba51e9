"""The truth: Monte Carlo on model (1). Nothing here may import the recursion that it judges.

`collapse.py` is what the data can see, and `nuts.py` and `smc.py` sample it. `importance.py` tries
weights alone under deep chains, `choose.py` picks among those, and `proof.py` holds each run to the
program.
"""
