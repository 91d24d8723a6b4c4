"""Figures. Each takes `ax=` and returns it, or returns the Figure of its several panels."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
