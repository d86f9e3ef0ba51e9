"""Posteriors: the recursion, its two seams, and NUTS."""
