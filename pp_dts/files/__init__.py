"""Reading and writing files: logs and item tables in, and saved priors and agents both ways.

`logs.py` and `items.py` read text, Excel, Parquet or a frame. `checkpoints.py` is the saved file,
and `priors.py` puts a prior in one.
"""
