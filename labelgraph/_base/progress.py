"""Progress bars: on request, or when someone is waiting for a long batch."""

import sys
import threading
from collections.abc import Iterable
from time import monotonic
from typing import Any

#: A batch that has taken this many seconds is long.
PATIENCE = 3.0


def progress(
    steps: Iterable[Any], description: str, verbose: bool, total: int | None = None
) -> Any:
    """Return ``steps``, drawing a bar as they are consumed if ``verbose``."""
    if not verbose:
        return steps
    from tqdm.auto import tqdm

    return tqdm(steps, description, total)


class RowProgress:
    """A bar that appears once a batch has taken long, in a terminal or a notebook only.

    With ``verbose`` it appears at once, and anywhere.
    """

    def __init__(self, n_rows: int, description: str = "Inference", verbose: bool = False) -> None:
        self._description, self._verbose = description, verbose
        self._n_rows, self._n_done, self._began = n_rows, 0, monotonic()
        self._ends: dict[int, int] = {}
        self._bar: Any = None
        self._lock = threading.Lock()

    def done(self, start: int, stop: int) -> None:
        """Count a range of rows as finished. A range that is asked a second query counts once."""
        with self._lock:
            self._n_done += stop - self._ends.get(start, start)
            self._ends[start] = stop
            n_done = min(self._n_done, self._n_rows)
            if self._bar is not None:
                self._bar.update(n_done - self._bar.n)
                if n_done == self._n_rows:
                    self._bar.close()
            elif n_done < self._n_rows and (
                self._verbose or (monotonic() - self._began > PATIENCE and is_watched())
            ):
                from tqdm.auto import tqdm

                self._bar = tqdm(
                    desc=self._description,
                    total=self._n_rows,
                    initial=n_done,
                    unit="row",
                    leave=False,
                )


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
