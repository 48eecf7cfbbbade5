"""Checks on scores that users build by hand."""

from typing import Any

import numpy as np

from labelgraph._base.types import Array


def checked_scores(
    name: str, values: Any, width: int, n_rows: int | None = None, finite: bool = False
) -> Array:
    """Return float64 scores of shape (n, width); given ``n_rows``, (width,) will also do."""
    scores = np.asarray(values, np.float64)
    if n_rows is None:
        fits, wanted = scores.ndim == 2 and scores.shape[1] == width, f"(n, {width})"
    else:
        fits, wanted = scores.shape in ((width,), (n_rows, width)), f"({width},) or {n_rows, width}"
    if not fits:
        raise ValueError(f"{name} must have the shape {wanted}; got {scores.shape}.")
    if not scores.max(initial=0.0) < np.inf or (finite and scores.min(initial=0.0) == -np.inf):
        place = np.argwhere(~np.isfinite(scores) if finite else ~(scores < np.inf))[0]
        advice = "" if finite else " Use -inf to forbid, and evidence to force a label on."
        raise ValueError(f"{name}{place.tolist()} is {scores[tuple(place)]}.{advice}")
    return scores
