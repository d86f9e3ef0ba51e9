"""Tables in memory: their labels, their columns, and how raw columns become a context.

`frames.py` lets any dataframe in, `labels.py` matches labels and `names.py` columns. `schema.py`
says how raw columns become a context and `encoding.py` does it, with `levels.py` for categories and
`embeddings.py` for columns of arrays. `log.py` is the `Log`.
"""
