"""What ``CRF`` refuses before it fits."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from labelgraph._base.limits import check_memory
from labelgraph._base.parameters import check_real
from labelgraph._base.types import Array, Matrix
from labelgraph.learners._core.memory_estimate import DESCENT, Footprint
from labelgraph.solvers.crf.template import undirected_graph
from labelgraph.solvers.crf.trainer import OBJECTIVES
from labelgraph.solvers.linalg.empty_columns import Columns


def check_settings(crf: Any) -> None:
    """Refuse parameters that are out of range or do not go together."""
    if crf.objective not in OBJECTIVES:
        raise ValueError(f"objective must be one of {OBJECTIVES}; got {crf.objective!r}.")
    if isinstance(crf.unary, str) and crf.unary not in ("logits", "probabilities"):
        raise ValueError(
            f'unary must be "logits", "probabilities" or an estimator; got {crf.unary!r}.'
        )
    if crf.couplings_depend_on_x and crf.unary is not None:
        raise ValueError("couplings_depend_on_x needs the features themselves, so unary=None.")
    check_scalar(crf.max_iter, "max_iter", Integral, min_val=1)
    check_real(crf.tol, "tol", zero=True)
    check_real(crf.coupling_C, "coupling_C")


def check_size(crf: Any, X: Matrix, Y: Array) -> None:
    """Refuse a fit that needs too much memory."""
    linear = Footprint(cell=22, weight=8, used_weight=DESCENT, pair=32)
    (linear if crf.unary is None else Footprint(cell=115, pair=32)).check(crf, X, Y)
    if not crf.couplings_depend_on_x:
        return
    # The graph hardly depends on the labels' probabilities, so its size is known already.
    n_edges = len(undirected_graph(crf.graph, Y, np.zeros(1), crf._labels, None).edge_index)
    n_rows, (used, width) = len(Y), Columns.of(X)
    check_memory(
        f"couplings_depend_on_x with {n_edges:,} edges, {n_rows:,} rows and {width:,} features",
        n_edges * (64 * n_rows + DESCENT * len(used) + 8 * width),
        "a sparser graph, or couplings_depend_on_x=False",
    )
