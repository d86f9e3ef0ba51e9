"""How precise weighted draws must be: the number of independent draws that they must be worth."""

# Of `fit`, `Agent.posterior` and `Agent.predict`. A mean is then off by 0.04 standard deviations.
FIT = 625.0
# Of an agent's choices. The probability of choosing an action then has a standard error of 0.05
# at most.
CHOICE = 100.0
