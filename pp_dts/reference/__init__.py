"""The truth: Monte Carlo on model (1). Nothing here may import the recursion that it judges."""
