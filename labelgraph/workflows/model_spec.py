"""Estimators, engines and decision rules from text such as ``CRF(graph=full, C=10)``."""

import ast
from collections.abc import Callable
from inspect import signature
from typing import Any, TypeAlias

from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

import labelgraph
from labelgraph._base.suggestions import did_you_mean
from labelgraph.io.dataset import Dataset
from labelgraph.learners import LabelGraphEstimator
from labelgraph.learners.table_features import TableFeatures
from labelgraph.persistence.registry import class_named, stable_name, stable_names

DEFAULT_METHOD = "LabelGraphClassifier"
#: The C that suits rows of length 1, as TF-IDF gives. At C = 1 most of them get no label.
UNIT_ROW_C = 30.0

#: From a class, and whether its call is the whole text, to values for its parameters.
Defaults: TypeAlias = Callable[[type, bool], dict[str, Any]]


def parse(text: str, defaults: Defaults = lambda cls, is_outermost: {}) -> Any:
    """Return the value that a text describes. Nothing in it is executed.

    A call builds one of labelgraph's public classes, and a bare word is a string. ``defaults``
    gives the parameters that a call leaves out.

    >>> parse("CRF(graph=full, engine=Beam(4))")
    CRF(engine=Beam(width=4), graph='full')
    """
    try:
        return _value(ast.parse(text.strip(), mode="eval").body, defaults, is_outermost=True)
    except (SyntaxError, TypeError) as error:
        cause = getattr(error, "msg", error)
        raise ValueError(f"Cannot read {text!r}: {cause}. Write Name(option=value).") from error


def build_model(method: str, data: Dataset, **settings: Any) -> Any:
    """Return an unfitted model that takes the data as it is. The text overrides ``settings``."""
    call = _as_call(method)
    if not isinstance(plain := parse(call), LabelGraphEstimator):
        raise ValueError(f"{method} is not an estimator; see labelgraph fit --help.")
    if settings.get("encoder") is not None and not takes_encoder(method):
        raise ValueError(f"{type(plain).__name__} takes no encoder; {DEFAULT_METHOD} does.")
    features = _features_for(plain, data)
    if getattr(plain, "graph", "auto") == "auto":  # a graph that was asked for takes its place
        settings["hierarchy"] = data.hierarchy

    def defaults(cls: type, is_outermost: bool) -> dict[str, Any]:
        suited = {"C": _suitable_C(cls, features, data)}
        return suited | settings if is_outermost else suited

    model = parse(call, defaults)
    return model if features is None else make_pipeline(features, model)


def takes_encoder(method: str) -> bool:
    """Whether a method has the parameter ``encoder``."""
    return hasattr(parse(_as_call(method)), "encoder")


def _as_call(method: str) -> str:
    named = parse(method)
    return f"{_public_class(named).__name__}()" if isinstance(named, str) else method


def _features_for(model: LabelGraphEstimator, data: Dataset) -> TableFeatures | None:
    """Return the step in front of a model, unless it reads tables itself or X holds scores."""
    if get_tags(model).input_tags.string or model.takes_scores:
        return None
    by_neighbours = model.feature_use == "distances"
    return TableFeatures(for_distances=by_neighbours, tfidf=by_neighbours or _has_text(data))


def _suitable_C(cls: type, features: TableFeatures | None, data: Dataset) -> float | None:
    """Return the inverse penalty of a logistic regression on what ``features`` makes of X."""
    if features is None or not issubclass(cls, LabelGraphEstimator):
        return None
    if cls.feature_use == "rescaled" or "C" not in signature(cls).parameters:
        return None
    if _has_text(data):
        return UNIT_ROW_C
    row = clone(features).fit(data.X).transform(data.X[:1])
    if sparse.issparse(row):
        return UNIT_ROW_C if features.tfidf else None
    if cls.feature_use == "distances":  # the regression is on the neighbours' labels
        return None
    # A row of d standardised features has a squared length of d.
    return min(1.0, float(f"{UNIT_ROW_C / row.shape[1]:.2g}"))


def _has_text(data: Dataset) -> bool:
    return any(column["kind"] == "text" for column in data.schema.get("columns", ()))


def estimator_classes() -> list[type[LabelGraphEstimator]]:
    """Return the methods that can be named."""
    public = (class_named(name) for name in stable_names() if name in dir(labelgraph))
    return [each for each in public if issubclass(each, LabelGraphEstimator)]


def _value(node: ast.expr, defaults: Defaults, is_outermost: bool = False) -> Any:
    match node:
        case ast.Name(word):
            return {"true": True, "false": False, "none": None}.get(word.lower(), word)
        case ast.List(items) | ast.Tuple(items):
            return [_value(item, defaults) for item in items]
        case ast.Call(ast.Name(name), arguments, keywords):
            cls, values = _public_class(name), [_value(each, defaults) for each in arguments]
            options = {str(keyword.arg): _value(keyword.value, defaults) for keyword in keywords}
            left_out = list(signature(cls).parameters)[len(values) :]
            offered = defaults(cls, is_outermost)
            usual = {key: offered[key] for key in left_out if offered.get(key) is not None}
            return cls(*values, **usual | options)
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise TypeError(f"{ast.unparse(node)} is not a name or a plain value") from None


def _public_class(name: str) -> Any:
    """Return a public class that a model file may hold. No other is imported, if it is found."""
    key = name.lower().replace("_", "")
    for known in dir(labelgraph):
        if known.lower() == key and known[0].isupper() and stable_name(getattr(labelgraph, known)):
            return getattr(labelgraph, known)
    hint = did_you_mean(name, [known for known in stable_names() if known in dir(labelgraph)])
    raise ValueError(f"There is no method {name!r}.{hint} See labelgraph fit --help.")
