"""Values that are not plain objects, each as named fields from which it can be built again."""

import datetime
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRequest

from labelgraph._base.types import Array
from labelgraph.persistence import boosters
from labelgraph.persistence.axes import require
from labelgraph.persistence.sklearn_trees import build_tree, tree_fields

Fields = dict[str, Any]


class Kind(NamedTuple):
    """How to recognise a kind of value, take it apart, and build it from those fields."""

    matches: Callable[[Any], bool]
    fields: Callable[[Any], Fields]
    build: Callable[..., Any]


def _exactly(cls: type) -> Callable[[Any], bool]:
    return lambda value: type(value) is cls


def _from(package: str, *names: str) -> Callable[[Any], bool]:
    """Recognise a package's classes without importing it."""
    return lambda value: (
        type(value).__name__ in names and type(value).__module__.partition(".")[0] == package
    )


def _collection(cls: type) -> Kind:
    return Kind(_exactly(cls), lambda value: {"items": list(value)}, lambda items: cls(items))


def _mapping(cls: type) -> Kind:
    return Kind(
        _exactly(cls),
        lambda value: {"keys": list(dict.keys(value)), "values": list(dict.values(value))},
        lambda keys, values: _filled(cls(), keys, values),
    )


def _filled(mapping: Any, keys: list[Any], values: list[Any]) -> Any:
    mapping.update(zip(keys, values, strict=True))
    return mapping


def _steps(cls: type) -> Kind:
    return Kind(
        _exactly(cls),
        lambda value: {"start": value.start, "stop": value.stop, "step": value.step},
        lambda start, stop, step: cls(start, stop, step),
    )


def _moment(cls: Any) -> Kind:
    return Kind(
        _exactly(cls), lambda value: {"iso": value.isoformat()}, lambda iso: cls.fromisoformat(iso)
    )


def _pandas() -> Any:
    import pandas

    return pandas


def _sparse_fields(matrix: Any) -> Fields:
    rows = matrix.tocsr()
    parts = {name: getattr(rows, name) for name in ("data", "indices", "indptr", "shape")}
    return {**parts, "layout": matrix.format, "is_matrix": sparse.isspmatrix(matrix)}


def _build_sparse(
    data: Array, indices: Array, indptr: Array, shape: Any, layout: str, is_matrix: bool
) -> Any:
    require(layout in ("csr", "csc", "coo", "dia", "bsr", "lil", "dok"), "a sparse layout")
    rows = (sparse.csr_matrix if is_matrix else sparse.csr_array)((data, indices, indptr), shape)
    rows.check_format(full_check=True)
    require((np.diff(rows.indptr) >= 0).all(), "the rows of a sparse matrix")
    return rows.asformat(layout)


def _column_fields(column: Any) -> Fields:
    if column.dtype == "category":
        values = {"codes": column.cat.codes.to_numpy(), "ordered": column.cat.ordered}
        return {**values, "values": column.cat.categories.to_numpy(), "dtype": "category"}
    plain = isinstance(column.dtype, np.dtype)
    return {"values": column.to_numpy(None if plain else object), "dtype": str(column.dtype)}


def _build_column(values: Array, dtype: str, codes: Any = None, ordered: bool = False) -> Any:
    if dtype == "category":
        return _pandas().Series(_pandas().Categorical.from_codes(codes, values, ordered))
    return _pandas().Series(values, dtype=dtype)


def _frame_fields(frame: Any) -> Fields:
    columns = [column for _, column in frame.reset_index(drop=True).items()]
    axes = {"names": frame.columns.to_numpy(), "index": frame.index.to_numpy()}
    return {**axes, "columns": columns, "attrs": frame.attrs}


def _build_frame(names: Array, index: Array, columns: list[Any], attrs: Fields) -> Any:
    frame = _pandas().DataFrame(dict(enumerate(columns)), range(len(index)))
    frame.attrs = attrs
    return frame.set_axis(list(names), axis=1).set_axis(index)


def _build_network(nodes: list[Any], edges: list[Any], directed: bool) -> Any:
    import networkx

    graph = networkx.DiGraph() if directed else networkx.Graph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(edges)
    return graph


def _spline_fields(spline: Any) -> Fields:
    fields = {name: getattr(spline, name) for name in ("t", "k", "extrapolate", "axis")}
    return fields | {"c": np.moveaxis(spline.c, 0, spline.axis)}


def _build_spline(**fields: Any) -> Any:
    from scipy.interpolate import BSpline

    return BSpline(**fields)


def _request_fields(request: Any) -> Fields:
    """The owner, which holds the request in turn, only serves to be named in messages."""
    owner, parts = request.owner, vars(request).items()
    return {
        "owner": owner if isinstance(owner, str) else type(owner).__name__,
        "methods": {name: part.requests for name, part in parts if hasattr(part, "requests")},
    }


def _build_request(owner: str, methods: dict[str, Fields]) -> Any:
    request = MetadataRequest(owner)
    for method in methods.keys() & vars(request).keys():
        vars(request)[method].requests.update(methods[method])
    return request


def _is_metric(value: Any) -> bool:
    return getattr(value, "__module__", "").startswith("labelgraph.evaluation") and (
        value in _metrics().values()
    )


def _metrics() -> dict[str, Any]:
    from labelgraph.evaluation import metrics

    return metrics.SET_METRICS | metrics.RANKING_METRICS


#: By stable name. The first that matches a value stores it.
KINDS: dict[str, Kind] = {
    "tuple": _collection(tuple),
    "dict": _mapping(dict),
    "set": _collection(set),
    "frozenset": _collection(frozenset),
    "bunch": _mapping(Bunch),
    "range": _steps(range),
    "slice": _steps(slice),
    "date": _moment(datetime.date),
    "time": _moment(datetime.time),
    "datetime": _moment(datetime.datetime),
    "float": Kind(_exactly(float), lambda value: {"text": repr(value)}, lambda text: float(text)),
    "bytes": Kind(
        _exactly(bytes), lambda value: {"hex": value.hex()}, lambda hex: bytes.fromhex(hex)
    ),
    "path": Kind(
        lambda value: isinstance(value, Path),
        lambda value: {"text": value.as_posix()},  # which every system reads
        lambda text: Path(text),
    ),
    "scalar": Kind(
        lambda value: isinstance(value, np.generic),
        lambda value: {"array": np.asarray(value)},
        lambda array: array[()],
    ),
    "object_array": Kind(
        lambda value: type(value) is np.ndarray and value.dtype == object,
        lambda value: {"items": value.ravel().tolist(), "shape": list(value.shape)},
        lambda items, shape: np.fromiter(items, object, len(items)).reshape(shape),
    ),
    "masked_array": Kind(
        _exactly(np.ma.MaskedArray),
        lambda value: {"data": value.data, "mask": np.ma.getmaskarray(value)},
        lambda data, mask: np.ma.MaskedArray(data, mask),
    ),
    "sparse": Kind(sparse.issparse, _sparse_fields, _build_sparse),
    "tree": Kind(_from("sklearn", "Tree"), tree_fields, build_tree),
    "metadata_request": Kind(_exactly(MetadataRequest), _request_fields, _build_request),
    "spline": Kind(
        _from("scipy", "BSpline"),
        _spline_fields,
        _build_spline,
    ),
    "lightgbm": Kind(
        _from("lightgbm", "Booster"), boosters.lightgbm_fields, boosters.build_lightgbm
    ),
    "xgboost": Kind(_from("xgboost", "Booster"), boosters.xgboost_fields, boosters.build_xgboost),
    "frame": Kind(_from("pandas", "DataFrame"), _frame_fields, _build_frame),
    "series": Kind(
        _from("pandas", "Series"),
        lambda value: {
            "index": value.index.to_numpy(),
            "name": value.name,
            **_column_fields(value),
        },
        lambda index, name, **column: _build_column(**column).set_axis(index).rename(name),
    ),
    "index": Kind(
        _from("pandas", "Index", "RangeIndex"),
        lambda value: {"values": value.to_numpy()},
        lambda values: _pandas().Index(values),
    ),
    "timestamp": Kind(
        _from("pandas", "Timestamp", "NaTType"),
        lambda value: {"iso": value.isoformat()},
        lambda iso: _pandas().Timestamp(iso),
    ),
    "missing": Kind(_from("pandas", "NAType"), lambda value: {}, lambda: _pandas().NA),
    "networkx": Kind(
        _from("networkx", "Graph", "DiGraph"),
        lambda g: {"nodes": list(g), "edges": list(g.edges), "directed": g.is_directed()},
        _build_network,
    ),
    "metric": Kind(
        _is_metric, lambda value: {"name": value.__name__}, lambda name: _metrics()[name]
    ),
}
