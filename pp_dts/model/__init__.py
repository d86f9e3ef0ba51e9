"""What is assumed: the prior, its links, the reward families, the history and the program.

Start with `program.py`, which is (1). `contexts.py` turns a table into the model's coordinates,
`observing.py` a history into observations, and `by_group.py` joins the posteriors of several
groups. `placement.py` says which device runs what, and `axes.py` names the axes of arrays.
"""
