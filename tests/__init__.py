"""Shared oracles and examples live here; the folders mirror the package."""
