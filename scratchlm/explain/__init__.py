"""Views of what a model does on a text, and the statistics of a text itself."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
