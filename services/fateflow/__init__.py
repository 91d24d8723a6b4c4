"""From single-cell reads to Bayesian RNA velocity. In a notebook, use `pp`, `tl` and `pl`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
