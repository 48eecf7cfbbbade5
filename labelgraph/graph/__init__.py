"""Graphs over labels: building them, learning them, and the statistics behind that.

Each name is imported when it is first used, so that reading labels does not load the compiler.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
