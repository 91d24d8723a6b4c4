"""The numerics of mapping the modules of a fit onto tissue."""
