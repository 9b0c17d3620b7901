"""Search: every document is a language model, and the best one finds the query likeliest."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
