"""A progress bar on request."""

from collections.abc import Iterable
from typing import Any


def progress(
    steps: Iterable[Any], description: str, verbose: bool, total: int | None = None
) -> Any:
    """Return ``steps``, drawing a bar as they are consumed if ``verbose``."""
    if not verbose:
        return steps
    from tqdm.auto import tqdm

    return tqdm(steps, description, total)
