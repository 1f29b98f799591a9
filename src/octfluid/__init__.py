"""Finds fluid in retinal OCT scans and measures it. For research, not a medical device."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that the command starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
