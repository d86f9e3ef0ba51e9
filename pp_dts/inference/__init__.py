"""Fast posteriors: the recursion and its two seams.

`recursion.py` is (5)-(9). `solver.py` takes one group through both seams to a `Solution`, and
`posterior.py` is the facade over those. `signs.py` measures the signs of error, and `doubts.py`
judges them.

`rewards` and `chain` hold the mathematics of the seams, with a file for each method, and `seams`
gives those one shape. `online` is the same round by round, and `account` is `explain`.
"""
