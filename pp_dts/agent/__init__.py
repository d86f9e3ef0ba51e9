"""The agent that an application calls: its choices, its arguments and its file.

`record.py`, with a `memory.py` for each group, is what it has learned. `engine.py` takes that from
row to row, `chooser.py` is Algorithm 1's arg max, and `groups.py` scores all groups at once.

Under a learned prior, `relearning.py` renews that prior, `screening.py` sets wild rows aside,
`features.py` admits new levels, and `floor.py` keeps a least number of tries.
"""
