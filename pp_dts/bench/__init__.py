"""A bench for samplers: a fixed suite of problems, their cached references, and the report.

`benchmark.py` runs the `suite.py`, against a `cache.py` of saved `references.py`, for a
`result.py`.
"""
