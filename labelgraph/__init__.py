"""Multi-label classification as probabilistic graphical modelling.

    X ──learner──▶ Potentials on a LabelGraph ──engine──▶ Posterior ──decision──▶ label sets

The public names are listed in ``__init__.pyi``, and each is imported when it is first used.
"""

import gc
from importlib import import_module

import lazy_loader

_import_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    # Importing SciPy, scikit-learn and numba makes many objects and no garbage, so the collector's
    # passes over them, a fifth of the time, are put off until the end.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        # ``nn`` needs torch, so it is in no list of names that a star or a tool might import.
        return import_module("labelgraph.nn") if name == "nn" else _import_name(name)
    finally:
        if was_collecting:
            gc.enable()
