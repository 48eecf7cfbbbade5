"""The UAI model format, which most solvers of graphical models read.

A file is a stream of words: MARKOV or BAYES; the number of variables and each one's number of
states; the number of tables and each one's scope; then each table's size and its weights, with the
last variable of the scope changing fastest.
"""

import math
import os
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np

from labelgraph._base.files import atomic_write
from labelgraph._base.types import Array
from labelgraph.interop.dense_tables import (
    FLOAT_RANGE,
    MAX_ENTRIES,
    DenseTable,
    Kind,
    bayesian_potentials,
    conditionals,
    markov_factors,
    markov_potentials,
    one_row,
)
from labelgraph.interop.uai_evidence import parse_evidence
from labelgraph.interop.uai_words import Words, words_of
from labelgraph.labels.names import Labels, as_names, listing
from labelgraph.potentials import Potentials
from labelgraph.potentials.factors import MAX_TABLE_LABELS

#: The most tables that one table of extreme scores is split into.
MAX_COPIES = 1000
#: How far above 1 two probabilities may sum, having been rounded to three decimals.
ROUNDING = 2e-3


def write_uai(
    potentials: Any, path: str | os.PathLike[str], row: int = 0, kind: Kind = "auto"
) -> None:
    """Write one row's distribution as a UAI file. Variable j is column j, and state 1 is on.

    The product of the tables is e**score(y), so the partition function is kept. A table whose
    weights do not fit in floats is written as several equal tables whose weights do. The file
    appears whole or not at all.

    Parameters
    ----------
    potentials, row, kind
        As in ``to_pgmpy``.
    path : str or path

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from labelgraph import LabelGraph, Potentials, infer, read_uai, write_uai
    >>> potentials = Potentials.pairwise(LabelGraph.chain(2), [[1000.0, -1.0]], [3.0])
    >>> with TemporaryDirectory() as folder:
    ...     write_uai(potentials, f"{folder}/row.uai")
    ...     infer(read_uai(f"{folder}/row.uai")).log_partition().round(2)
    array([1002.13])
    """
    chosen = one_row(potentials, row)
    families = conditionals(chosen, kind)
    if families and max(map(_n_copies, families)) > 1:
        if kind == "bayesian":
            raise ValueError("Some probabilities are too small for a float. Use kind='markov'.")
        families = None
    factors = families or _split_to_fit(markov_factors(chosen))
    with atomic_write(path) as draft, draft.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(_lines("BAYES" if families else "MARKOV", chosen.n_labels, factors))


def _n_copies(factor: DenseTable) -> int:
    return max(1, math.ceil(factor.magnitude / FLOAT_RANGE))


def _split_to_fit(factors: list[DenseTable]) -> list[DenseTable]:
    split = [(factor, _n_copies(factor)) for factor in factors]
    n_entries = sum(factor.scores.size * count for factor, count in split)
    if max(count for _, count in split) > MAX_COPIES or n_entries > MAX_ENTRIES:
        largest = max(factor.magnitude for factor in factors)
        raise ValueError(
            f"A score of size {largest:g} is too extreme for a UAI file. Use -inf to forbid, and "
            "evidence to force a label on."
        )
    return [part for f, count in split for part in [DenseTable(f.scope, f.scores / count)] * count]


def _lines(header: str, n_labels: int, factors: list[DenseTable]) -> Iterator[str]:
    yield f"{header}\n{n_labels}\n{' '.join('2' * n_labels)}\n{len(factors)}\n"
    for scope, _ in factors:
        yield f"{len(scope)} {' '.join(map(str, scope))}\n"
    for _, scores in factors:
        yield f"\n{scores.size}\n"
        for weights in np.exp(scores).reshape(-1, 2):
            # pgmpy cannot read an exponent.
            yield " ".join(np.format_float_positional(w, trim="0") for w in weights) + "\n"


def read_uai(
    path: str | os.PathLike[str],
    labels: Labels | None = None,
    evidence: str | os.PathLike[str] | None = None,
) -> Potentials:
    """Return a MARKOV or BAYES file of binary variables as one row of potentials.

    State 1 is on, a weight of 0 forbids, and ``#`` starts a comment. A weight beyond the range
    of floats, such as ``1e-900``, keeps its value. A BAYES file whose probabilities sum to more
    than 1, as in those that pgmpy writes, is refused.

    Parameters
    ----------
    path : str or path
    labels : list of names, optional
        The format has no names; by default they are 0, 1, 2, ...
    evidence : str or path, optional
        A ``.evid`` file: the number of observed variables, then each one's index and state. In
        the older form the number of such samples comes first, and each sample becomes a row.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from labelgraph import infer, read_uai
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "coin.uai").write_text("BAYES 1 2 1 1 0 2 0.75 2.5e-1")
    ...     infer(read_uai(Path(folder, "coin.uai"), ["heads"])).marginals()
    array([[0.25]])
    """
    if isinstance(labels, str | os.PathLike):
        raise TypeError(f"labels is a list of names. For a .evid file, use evidence='{labels}'.")
    if not isinstance(evidence, str | os.PathLike | None):
        raise TypeError("evidence is the path of a .evid file. Give other evidence to infer.")
    with words_of(path, "a UAI file") as words:
        potentials = _parse(words, labels)
    if evidence is None:
        return potentials
    with words_of(evidence, "a UAI evidence file") as words:
        known = parse_evidence(words, potentials.n_labels)
    if np.isnan(known).all() and len(known) == 1:
        return potentials
    return potentials.take(np.zeros(len(known), np.intp)).given(known)


def _parse(words: Words, labels: Labels | None) -> Potentials:
    (header,) = words.take(1, "the first line")
    build = {"MARKOV": markov_potentials, "BAYES": bayesian_potentials}.get(header.upper())
    if build is None:
        hint = " An evidence file goes beside its model, as the evidence." * header.isdecimal()
        raise ValueError(f"it starts with {header[:40]!r}, not MARKOV or BAYES.{hint}")
    n_states = words.counts(words.count("the number of variables"), "the numbers of states")
    names = as_names(len(n_states) if labels is None else labels)
    if len(names) != len(n_states):
        raise ValueError(f"it has {len(n_states)} variables, but {len(names)} labels were given.")
    if wide := [name for name, count in zip(names, n_states, strict=True) if count != 2]:
        raise ValueError(f"labels have two states, and these variables do not: {listing(wide)}.")
    scopes = [_scope(words, i, len(names)) for i in range(words.count("the number of tables"))]
    if (n_entries := sum(2 ** len(scope) for scope in scopes)) > MAX_ENTRIES + 2 * len(names):
        raise ValueError(f"its tables have {n_entries} entries, past the limit of {MAX_ENTRIES}.")
    factors = [DenseTable(scope, _scores(words, i, len(scope))) for i, scope in enumerate(scopes)]
    words.finish("the last table")
    potentials = build(names, factors)
    if build is bayesian_potentials:
        _check_conditionals(factors)
    return potentials


def _check_conditionals(factors: list[DenseTable]) -> None:
    """Refuse probabilities that sum to more than 1.

    Less is allowed: the competition's pedigrees have their evidence multiplied in. A table that
    runs the other way keeps its total, so where one of its sums is too small, another is too large.
    """
    for table, (scope, scores) in enumerate(factors):
        log_total = np.logaddexp(scores[..., 0], scores[..., 1]).max()
        if log_total > ROUNDING:
            raise ValueError(
                f"the probabilities of variable {scope[-1]} in table {table} do not sum to 1, but "
                f"to {Decimal(log_total).min(10**6).exp():.4g}. pgmpy writes BAYES tables the "
                "other way round: give its network to from_pgmpy instead. If the tables are "
                "plain weights, change BAYES to MARKOV."
            )


def _scope(words: Words, table: int, n_labels: int) -> tuple[int, ...]:
    width = words.count(f"the number of variables of table {table}", MAX_TABLE_LABELS)
    scope = words.counts(width, f"the scope of table {table}")
    if len(set(scope)) < width or max(scope, default=0) >= n_labels:
        raise ValueError(f"table {table} needs distinct variables below {n_labels}, not {scope}.")
    return tuple(scope)


def _scores(words: Words, table: int, width: int) -> Array:
    size = words.count(f"the size of table {table}")
    if size != 2**width:
        raise ValueError(f"table {table} needs {2**width} weights, but declares {size}.")
    scores = [_logarithm(word, table) for word in words.take(size, f"table {table}")]
    return np.reshape(scores, (2,) * width)


def _logarithm(word: str, table: int) -> float:
    try:
        if 1e-300 < (weight := float(word)) < math.inf:
            return math.log(weight)
        # A float would turn 1e-900 into 0, which forbids.
        if (score := float(Decimal(word).ln())) < math.inf:
            return score
    except (ValueError, ArithmeticError):
        pass
    raise ValueError(f"{word[:40]!r} in table {table} is not a finite weight of 0 or more.")
