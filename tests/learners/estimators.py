"""Finding every estimator, so that none can escape the common suite."""

import pkgutil
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from labelgraph import LabelGraphEstimator, learners, make_graph_classification


def _estimators_in(module_name):
    module = import_module(f"labelgraph.learners.{module_name}")
    return [
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, LabelGraphEstimator)
        if value.__module__ == module.__name__ and "engine" in value._get_param_names()
    ]


CLASSES = [
    cls for info in pkgutil.iter_modules(learners.__path__) for cls in _estimators_in(info.name)
]
META_CLASSES = [cls for cls in CLASSES if "estimator" in cls().get_params()]


def make(cls, **parameters):
    """Build an estimator, with the smaller settings in its own test module's QUICK, if any."""
    tests = f"tests.learners.test_{cls.__module__.rpartition('.')[2]}"
    quick = getattr(import_module(tests), "QUICK", {}) if find_spec(tests) else {}
    return cls(**{**quick, **parameters})


def small_data(n_rows=120, n_labels=4):
    return make_graph_classification(n_rows, 5, n_labels, signal=4.0, return_X_y=True)


LINE = np.arange(4.0)[:, None]
CONST = np.array([[0, 0], [0, 0], [1, 0], [1, 0]])
SWAP = np.array([[0, 1], [0, 1], [1, 0], [1, 0]])
