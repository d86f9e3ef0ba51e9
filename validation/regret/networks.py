"""Figure 4 of the paper, and all four settings on a small problem, with per-action contexts."""

from validation import record
from validation.regret.linear import reproduced

if __name__ == "__main__":
    record("networks", reproduced(["4", "small"], ["per-action"]))
