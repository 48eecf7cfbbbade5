"""What inference raises and warns about, and how the rows at fault are named."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from labelgraph._base.progress import RowProgress
from labelgraph._base.types import Array
from labelgraph.inference.queries import public_name


class InferenceError(ValueError):
    """An error whose parts can be read without parsing its message.

    Attributes
    ----------
    reason : str
        The cause alone, without the row, or the engines that would do instead.
    row : int or None
        The row at fault, counted from 0 in the batch, if the error is about one.
    """

    def __init__(self, message: str = "", row: int | None = None, reason: str = "") -> None:
        super().__init__(message if row is None else f"In row {row}, {message}")
        self.row, self.reason = None if row is None else int(row), reason or message


class EngineError(InferenceError):
    """An engine cannot do what it was asked; the message says why, and which engines can.

    ``reason`` is the cause alone, and ``row`` the row at fault or ``None``.
    """


class InfeasibleError(InferenceError):
    """No label set is possible under the evidence and the constraints.

    ``reason`` is the cause alone, and ``row`` the first such row, or ``None`` if it holds for all.
    """


class ApproximationWarning(UserWarning):
    """A search ran out of budget, so the sets that it returned may not be the best.

    ``rows`` are the rows concerned, counted from 0 in the batch, or ``None`` if it holds for all.
    """

    rows: Array | None = None


class Shortfalls:
    """Gathers a batch's unfinished and unconverged rows, so that each kind is warned of once."""

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows
        self.progress = RowProgress(n_rows) if n_rows != 1 else None
        self._rows: dict[tuple[type[Warning], str, str], list[Array]] = {}

    def out_of_budget(self, rows: Array, by_engine: bool = True) -> None:
        """Note rows whose best set an engine, or else a decision rule, has not proved."""
        advice = ": their sets are the best found."
        if by_engine:
            advice += " See Posterior.converged, or choose engine='beam' to accept that."
        key = ApproximationWarning, "The search ran out of budget", advice
        self._rows.setdefault(key, []).append(rows)

    def not_converged(self, engine: str, query: str, rows: Array) -> None:
        """Note rows whose estimate did not converge."""
        problem = f"{engine!r} did not converge on {public_name(query)!r}"
        key = ConvergenceWarning, problem, ". See Posterior.converged."
        self._rows.setdefault(key, []).append(rows)

    def absorb(self, warning: Warning | str, first_row: int) -> bool:
        """Note the warning of a block that starts at this row, if it is one that ``warn`` gave."""
        fields = getattr(warning, "__dict__", {})
        if "_kind" in fields:
            self._rows.setdefault(fields["_kind"], []).append(first_row + fields["rows"])
        return "_kind" in fields

    def warn(self, stacklevel: int, name_row: Callable[[int], str] = "row {}".format) -> None:
        """Warn of all that was noted."""
        for (category, problem, advice), parts in self._rows.items():
            rows = np.unique(np.concatenate(parts))
            where = f"{len(rows)} of {self.n_rows} rows (the first is {name_row(rows[0])})"
            warning = category(f"{problem} in {where}{advice}")
            # scikit-learn's class gets them too
            vars(warning).update(rows=rows, _kind=(category, problem, advice))
            warnings.warn(warning, stacklevel=stacklevel + 1)
