"""Causal graphs of MDPs: prove which formula gives a plan's real value, then run it on models and logs."""

import lazy_loader

# __init__.pyi lists the public names; each loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
