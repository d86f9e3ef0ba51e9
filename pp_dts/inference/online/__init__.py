"""The recursion round by round, in NumPy.

    rows --rewards seam--> record --> belief = (ledger of the actions, centre) --> choice

A `Record` is all that has been learned. A `Belief` is the same in the form that chooses fast. It is
a function of its record, so it is never saved, and a lost one comes back the same.
"""
