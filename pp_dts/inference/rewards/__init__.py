"""The rewards seam: how an observation becomes Gaussian evidence about its action."""
