"""Multi-label classification as probabilistic graphical modelling.

    X ──learner──▶ Potentials on a LabelGraph ──engine──▶ Posterior ──decision──▶ label sets

The public names are listed in ``__init__.pyi``, and each is imported when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
