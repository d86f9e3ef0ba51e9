"""Is a posterior right? Comparison with NUTS, and calibration without it."""
