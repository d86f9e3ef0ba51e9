"""The recursion round by round, in NumPy.

    observation --rewards seam--> belief = (ledger of the actions, centre) --> choice

A `Belief` is a `Solution` in the form that chooses fast and learns in place. It can always be made
anew from what an agent remembers, so it is never saved.

`belief.py` joins a `ledger.py` and a `centre.py`. `drawn.py` is that form for refined draws of θ.
"""
