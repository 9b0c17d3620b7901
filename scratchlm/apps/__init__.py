"""Everyday uses of any language model: autocomplete, correction, n-best rescoring and chat."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
