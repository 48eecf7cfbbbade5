"""Long work: spread over joblib's workers, with a progress bar on request."""

from collections.abc import Iterable, Sequence
from typing import Any

from sklearn.utils.parallel import Parallel


def progress(
    steps: Iterable[Any], description: str, verbose: bool, total: int | None = None
) -> Any:
    """Return ``steps``, drawing a bar as they are consumed if ``verbose``."""
    if not verbose:
        return steps
    from tqdm.auto import tqdm

    return tqdm(steps, description, total)


def run_jobs(jobs: Sequence[Any], n_jobs: int | None, description: str, verbose: bool) -> list[Any]:
    """Run ``sklearn.utils.parallel.delayed`` calls, and return their results in order."""
    results = Parallel(n_jobs, return_as="generator" if verbose else "list")(jobs)
    return list(progress(results, description, verbose, len(jobs)))
