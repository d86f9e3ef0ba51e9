"""What every Monte Carlo method here shares: weights, weighted draws, and how precise they are."""
