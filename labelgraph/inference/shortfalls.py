"""Telling the user about rows whose search did not finish, or whose iteration did not converge."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from labelgraph._base.types import Array
from labelgraph.inference.errors import ApproximationWarning
from labelgraph.inference.queries import public_name


class Shortfalls:
    """Gathers such rows from all blocks of a batch, so that each kind is warned of once."""

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows
        self._rows: dict[tuple[type[Warning], str, str], list[Array]] = {}

    def out_of_budget(self, rows: Array, by_engine: bool = True) -> None:
        """Note rows whose best set an engine, or else a decision rule, has not proved."""
        advice = ": their sets are the best found."
        if by_engine:
            advice += " See Posterior.converged, or choose engine='beam' to accept that."
        key = ApproximationWarning, "The search ran out of budget", advice
        self._rows.setdefault(key, []).append(rows)

    def not_converged(self, engine: str, query: str, rows: Array) -> None:
        """Note rows whose estimate did not settle."""
        problem = f"{engine!r} did not converge on {public_name(query)!r}"
        key = ConvergenceWarning, problem, ". See Posterior.converged."
        self._rows.setdefault(key, []).append(rows)

    def warn(self, stacklevel: int) -> None:
        """Warn of all that was noted."""
        for (category, problem, advice), parts in self._rows.items():
            rows = np.unique(np.concatenate(parts))
            where = f"{len(rows)} of {self.n_rows} rows (the first is row {rows[0]})"
            warnings.warn(f"{problem} in {where}{advice}", category, stacklevel=stacklevel + 1)
