"""Language models from scratch, from n-gram counts to transformers.

`__init__.pyi` lists the public names, here and in each package. A name is imported when it is first
used, so that `--help` never waits for Numba.
"""

import lazy_loader

from scratchlm._support.machine import hide_false_matmul_warnings

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
hide_false_matmul_warnings()
