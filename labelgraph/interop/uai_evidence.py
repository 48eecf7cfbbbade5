"""The UAI evidence format.

A sample is the number of observed variables, and then each one's index and state. A file of the
2014 competition is one sample. One of 2010 starts with the number of samples, and has one per line.
"""

import numpy as np

from labelgraph._base.limits import check_memory
from labelgraph._base.types import Array
from labelgraph.interop.uai_words import Words


def parse_evidence(words: Words, n_labels: int) -> Array:
    """Return the (samples, L) states, with NaN where a variable is not observed."""
    lines = [line for line in map(str.split, words.text.splitlines()) if line]
    if not lines:
        raise ValueError("it is empty. A file with no evidence holds the number 0.")
    if lines[0][0].upper() in ("MARKOV", "BAYES"):
        raise ValueError("it is a model file.")
    n_samples = words.count("the number of samples") if _counts_samples(lines) else 1
    if not 0 < n_samples <= len(lines):
        raise ValueError(f"it declares {n_samples} samples, and has {len(lines) - 1} more lines.")
    check_memory(f"Evidence of {n_samples} samples", 16 * n_samples * n_labels, "fewer samples")
    known = np.full((n_samples, n_labels), np.nan)
    for number, states in enumerate(known, 1):
        what = "the evidence" if n_samples == 1 else f"sample {number}"
        size = words.count(f"the number of observed variables of {what}")
        pairs = words.counts(2 * size, f"{what}, which declares {size} observed variables")
        for variable, state in zip(pairs[::2], pairs[1::2], strict=True):
            if variable >= n_labels:
                raise ValueError(
                    f"{what} has variable {variable}, and the model's are 0 to {n_labels - 1}."
                )
            if state > 1:
                raise ValueError(f"{what} gives variable {variable} the state {state}, not 0 or 1.")
            if states[variable] == 1 - state:
                raise ValueError(f"{what} gives variable {variable} both states.")
            states[variable] = state
    words.finish(f"the {size} observed variables that {what} declares")
    return known


def _counts_samples(lines: list[list[str]]) -> bool:
    """Whether the first number counts samples, rather than observed variables.

    The words alone do not tell: ``2 0 1 3 1`` is also an empty sample followed by another. So
    the count of several samples must stand alone, with a sample starting on the next line.
    """
    first, n_words = lines[0][0], sum(map(len, lines))
    is_one_sample = n_words % 2 == 1 and first == str(n_words // 2)
    if first == "1":
        return not is_one_sample
    if first == "0" or len(lines[0]) > 1 or len(lines) == 1:
        return False
    if not is_one_sample:
        return len(lines[1]) % 2 == 1
    return all(len(line) % 2 and line[0] == str(len(line) // 2) for line in lines[1:])
