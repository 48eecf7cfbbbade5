"""Estimators, engines and decision rules from text such as ``CRF(graph=full, C=10)``."""

import ast
from difflib import get_close_matches
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

import labelgraph
from labelgraph.io.dataset import Dataset
from labelgraph.io.model_registry import CLASSES, class_named
from labelgraph.learners.base import LabelGraphEstimator
from labelgraph.learners.table_features import TableFeatures

DEFAULT_METHOD = "LabelGraphClassifier"


def parse(text: str) -> Any:
    """Return the value that a text describes. Nothing in it is executed.

    A call builds one of labelgraph's public classes, and a bare word is a string.

    >>> parse("CRF(graph=full, engine=Beam(4))")
    CRF(engine=Beam(width=4), graph='full')
    """
    try:
        return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, TypeError) as error:
        cause = getattr(error, "msg", error)
        raise ValueError(f"Cannot read {text!r}: {cause}. Write Name(option=value).") from error


def build_model(method: str, data: Dataset, **settings: Any) -> Any:
    """Return an unfitted model that takes the data as it is. The text overrides ``settings``."""
    model = parse(method)
    model = _public_class(model)() if isinstance(model, str) else model
    if not isinstance(model, LabelGraphEstimator):
        raise ValueError(f"{method} is not an estimator; see labelgraph fit --help.")
    chosen, usual = model.get_params(deep=False), type(model)().get_params(deep=False)
    settings["hierarchy"] = data.hierarchy
    model.set_params(
        **{
            name: value
            for name, value in settings.items()
            if value is not None and name in usual and chosen[name] == usual[name]
        }
    )
    values = data.X.data if sparse.issparse(data.X) else data.X
    is_matrix = not hasattr(values, "iloc") and not np.isnan(values).any()
    if is_matrix or get_tags(model).input_tags.string:
        return model
    by_neighbours = isinstance(model, labelgraph.IBLR | labelgraph.MLkNN)
    return make_pipeline(TableFeatures(for_distances=by_neighbours), model)


def estimator_classes() -> list[type[LabelGraphEstimator]]:
    """Return the methods that can be named."""
    public = (class_named(name) for name in CLASSES if name in dir(labelgraph))
    return [each for each in public if issubclass(each, LabelGraphEstimator)]


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Name(word):
            return {"true": True, "false": False, "none": None}.get(word.lower(), word)
        case ast.List(items) | ast.Tuple(items):
            return list(map(_value, items))
        case ast.Call(ast.Name(name), arguments, keywords):
            options = {str(keyword.arg): _value(keyword.value) for keyword in keywords}
            return _public_class(name)(*map(_value, arguments), **options)
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise TypeError(f"{ast.unparse(node)} is not a name or a plain value") from None


def _public_class(name: str) -> Any:
    public = {known.lower(): known for known in CLASSES if known in dir(labelgraph)}
    key = name.lower().replace("_", "")
    if key not in public:
        hints = (f" Did you mean {public[near]}?" for near in get_close_matches(key, public, 1))
        raise ValueError(f"There is no method {name!r}.{''.join(hints)} See labelgraph fit --help.")
    return class_named(public[key])
