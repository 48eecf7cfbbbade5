"""Other packages' classes and functions. skops stores them, and opens only those it trusts."""

import sys
import warnings
from collections.abc import Iterable
from functools import cache
from pkgutil import resolve_name
from typing import Any

#: Holders of data inside common scikit-learn models, which skops does not list.
_HELPERS = (
    "collections.OrderedDict",
    "numpy.dtype",
    "numpy.mean",
    "sklearn._loss.loss.HalfTweedieLossIdentity",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.cluster._kmeans._kmeans_single_elkan",
    "sklearn.cluster._kmeans._kmeans_single_lloyd",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.frozen._frozen.FrozenEstimator",
    "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.metrics._scorer._MultimetricScorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.multiclass._ConstantPredictor",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.utils.validation.check_array",
)


def trusted_names(trusted: Iterable[Any]) -> frozenset[str]:
    """Return the full names of what the caller trusts."""
    if isinstance(trusted, bool | str) or not isinstance(trusted, Iterable):
        raise TypeError("trusted must be a list of classes, functions or their full names.")
    return frozenset(item if isinstance(item, str) else full_name(item) for item in trusted)


def pack(parts: dict[str, Any], trusted: frozenset[str]) -> bytes:
    """Return the parts as a skops archive, or say which of them could not be opened again.

    Each part's key is its place in the model.
    """
    from skops.io import dumps, get_untrusted_types

    for place, part in parts.items():
        try:
            needed = set(get_untrusted_types(data=dumps(part))) - _always_trusted()
        except Exception as error:  # skops lets any object's own error through
            raise ValueError(f"{place} is a {full_name(type(part))}: {error}") from error
        for name in sorted(name for name in needed if not _can_be_imported(name)):
            raise ValueError(
                f"{place} is {name}, which cannot be imported by name. Define it at the top of "
                "a module, and pass it in trusted=[...]"
            )
        if refused := sorted(needed - trusted):
            raise ValueError(
                f"{place} needs {', '.join(refused)}, which load would not trust. If that code is "
                f"yours, pass trusted={refused} to both save and load"
            )
    return dumps(list(parts.values()))


def unpack(archive: bytes, trusted: frozenset[str]) -> list[Any]:
    """Return the parts in a skops archive. Nothing is imported until all of it is trusted."""
    from sklearn.exceptions import InconsistentVersionWarning
    from skops.io import get_untrusted_types, loads

    needed = get_untrusted_types(data=archive)
    if refused := sorted(set(needed) - _always_trusted() - trusted):
        raise ValueError(
            f"it needs {', '.join(refused)}, which could run any code. If you trust that, load it "
            f"in Python with trusted={refused}"
        )
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return loads(archive, trusted=needed)


@cache
def _always_trusted() -> frozenset[str]:
    """The helpers, and scikit-learn's splitters, metrics, feature scores, kernels and distances."""
    from sklearn import feature_selection, metrics, model_selection
    from sklearn.gaussian_process.kernels import Kernel
    from sklearn.metrics._dist_metrics import DistanceMetric

    endings = {
        model_selection: ("Fold", "Split", "Out"),
        metrics: ("_score", "_loss", "_error"),
        metrics.pairwise: ("_kernel", "_distances", "_similarity"),
        feature_selection: ("chi2", "_classif", "_regression"),
    }
    public = (
        full_name(getattr(module, name))
        for module, ending in endings.items()
        for name in getattr(module, "__all__", dir(module))
        if name.endswith(ending) and not name.startswith("_")
    )
    families = (
        full_name(cls)
        for base in (Kernel, DistanceMetric)
        for cls in vars(sys.modules[base.__module__]).values()
        if isinstance(cls, type) and issubclass(cls, base)
    )
    return frozenset((*_HELPERS, *public, *families))


def _can_be_imported(name: str) -> bool:
    try:
        resolve_name(name)
    except (AttributeError, ImportError, ValueError):
        return False
    return True


def full_name(thing: Any) -> str:
    """Return the module and name of a class or function."""
    return f"{thing.__module__}.{thing.__qualname__}"
