"""Finding every estimator, so that none can escape the common suite."""

import pkgutil
from importlib import import_module

import numpy as np

from labelgraph import LabelGraphEstimator, learners, make_graph_classification


def _estimators_in(module_name):
    module = import_module(module_name)
    return [
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, LabelGraphEstimator)
        if value.__module__ == module.__name__ and "engine" in value._get_param_names()
    ]


MODULES = pkgutil.walk_packages(learners.__path__, "labelgraph.learners.")
CLASSES = [cls for info in MODULES if "._" not in info.name for cls in _estimators_in(info.name)]
META_CLASSES = [cls for cls in CLASSES if "estimator" in cls().get_params()]
QUICK = {
    "MLCRF": {"hidden_layer_sizes": 16, "cv": 2, "learning_rate": 0.05, "max_epochs": 15},
    "EnsembleClassifierChain": {"n_chains": 3},
    "BPMLL": {"hidden_layer_sizes": 16, "learning_rate": 0.03, "max_epochs": 12, "batch_size": 128},
    "HierarchyForest": {"n_hierarchies": 2, "n_estimators": 8},
    "MMOC": {"alpha": 1.0},
}


def make(cls, **parameters):
    """Build an estimator, with its quick settings, if it has any."""
    return cls(**QUICK.get(cls.__name__, {}) | parameters)


def small_data(n_rows=120, n_labels=4):
    return make_graph_classification(n_rows, 5, n_labels, signal=4.0, return_X_y=True)


LINE = np.arange(4.0)[:, None]
CONST = np.array([[0, 0], [0, 0], [1, 0], [1, 0]])
SWAP = np.array([[0, 1], [0, 1], [1, 0], [1, 0]])
