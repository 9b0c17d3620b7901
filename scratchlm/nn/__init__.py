"""Layers with hand-written backward passes, optimisers, and the gradient checker."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
