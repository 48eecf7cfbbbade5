"""The table of what moved each label of one row."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.unwrap import final_estimator, has_posterior, unwrapped
from labelgraph.explanation import scores
from labelgraph.explanation.other_labels import local_log_odds, log_odds_of, shares_of_labels
from labelgraph.explanation.row import Row
from labelgraph.explanation.shapley import Shares, share_out
from labelgraph.inference import ApproximationWarning
from labelgraph.labels.names import locate_all, positions_of
from labelgraph.potentials import UNKNOWN
from labelgraph.potentials.conditionals import CERTAIN
from labelgraph.potentials.evidence import read_evidence

#: By default, up to this many predicted labels are explained, and this many of the next likeliest.
MOST_PREDICTED, RUNNERS_UP = 10, 3
#: The model is asked about at most so many rows, which hold so many values and characters ...
MOST_ROWS, MOST_CELLS, MOST_CHARACTERS = 640, 2**21, 2**21
#: ... or so many characters, if they go through a pretrained encoder.
MOST_ENCODED = 2**13
#: With fewer rows than this, a long text is cheaper to explain by short excerpts.
_FEW_ROWS = 96
#: A label lists at most this many other labels, and this many pieces of evidence.
_MOST_OTHERS = 8
_NEGLIGIBLE = 1e-9

#: The feature that stands for the labels that are not listed.
OTHER_LABELS = "other labels"
_COLUMNS = ["label", "feature", "contribution", "kind", "column", "value"]


class _Line(NamedTuple):
    """A line of the table that is about neither a word nor a column."""

    feature: Any
    contribution: Any  #: a number, or (m,) for all explained labels at once
    kind: str
    value: Any = None


def explain(
    model: Any,
    x: Any,
    labels: Any = None,
    *,
    evidence: Any = None,
    constraints: Any = None,
    background: Any = None,
) -> pd.DataFrame:
    """Return the words or columns, and the other labels, that moved each label of one row.

    Contributions are in log-odds. A label's add up to the difference between its probability in
    this row and its base rate. They describe what the model does, and not what causes a label.

    The model is asked about some hundreds of copies of the row, with words deleted and with columns
    set to their typical values. The contributions are estimates of Shapley values, and are exact
    for a linear model. In a long row, the lesser features are only measured together.

    Parameters
    ----------
    model : fitted estimator
        It may be inside a pipeline or a search. One from another library needs ``predict_proba``
        or ``decision_function``, and its base rate is its probability for the typical row.
    x : one row of X
        A text, a vector, a Series, a dict, or a matrix or DataFrame of one row.
    labels : list of label names, optional
        By default the predicted labels, up to ten, and the three likeliest others.
    evidence, constraints
        As in ``model.predict``.
    background : rows like those of X, optional
        Their medians, or commonest categories, are the typical values. By default those are the
        training rows' medians, and a missing value in place of a category.

    Returns
    -------
    DataFrame
        A line for each ``label`` and ``feature``, with its ``contribution``, the largest first.
        ``kind`` is ``"word"``, ``"column"``, ``"label"``, ``"evidence"``, ``"constraint"``,
        ``"rest"`` for lesser features or labels together, or ``"baseline"`` for how far the row
        without any feature is from the base rate. ``column`` is where a word or a cell stands, and
        ``value`` is that cell, or the other label's probability. ``probability``, ``base_rate`` and
        ``predicted`` describe the explained label. Certainty counts as log-odds of ±30.

    References
    ----------
    Štrumbelj and Kononenko (2014), Explaining prediction models and individual predictions with
    feature contributions.

    Examples
    --------
    >>> from labelgraph import LabelGraphClassifier, explain
    >>> texts = ["a red rose", "the blue sea", "a red boat on the sea", "snow"] * 5
    >>> tags = [["red"], ["sea"], ["red", "sea"], []] * 5
    >>> table = explain(LabelGraphClassifier().fit(texts, tags), "red snow", labels=["red"])
    >>> table.loc[0, ["label", "feature", "kind"]].tolist()
    ['red', 'red', 'word']
    """
    return explain_row(Row(model, x, background), labels, evidence, constraints)


def explain_row(row: Row, labels: Any, evidence: Any, constraints: Any) -> pd.DataFrame:
    """Return the table of ``explain``."""
    model, estimator = row.model, final_estimator(row.model)
    pairs = ("evidence", evidence), ("constraints", constraints)
    given = {name: value for name, value in pairs if value is not None}
    if given and not has_posterior(model):
        raise TypeError(f"{type(estimator).__name__} takes no {' and no '.join(given)}.")
    whole, ends = row.whole, row.with_only(np.repeat([[False], [True]], len(row.features), 1))
    final = scores.marginal_log_odds(model, whole, **given)[0]
    names = tuple(getattr(estimator, "label_names_", range(len(final))))
    predicted = scores.predicted_columns(model, whole, **given)
    columns = _chosen(labels, names, final, predicted)

    split = _split(row, ends, columns, names)
    rates = getattr(estimator, "label_frequencies_", None)
    base = split.reference if rates is None else log_odds_of(rates[columns])
    steps = _conditions(model, whole, columns, split.plain, final[columns], **given)
    parts = []
    for place, column in enumerate(columns):
        lines: list[_Line] = [
            *split.labels[place],
            *(step._replace(contribution=step.contribution[place]) for step in steps),
            _Line(_rest_name(row, split.shares), split.shares.rest[place], "rest"),
            _Line(row.reference, split.reference[place] - base[place], "baseline"),
        ]
        part = _lines_of_label(row.features, split.shares.each[:, place], lines)
        described = {"probability": expit(final[column]), "base_rate": expit(base[place])}
        part["label"] = pd.Series([names[column]] * len(part), dtype=object)
        parts.append(part[_COLUMNS].assign(**described, predicted=column in predicted))
    table = pd.concat(parts, ignore_index=True)
    table.attrs["reference"] = row.reference
    return table


def _chosen(labels: Any, names: tuple[Any, ...], log_odds: Array, predicted: Array) -> Array:
    """Return the columns of the labels to explain."""
    if labels is not None:
        asked = [labels] if isinstance(labels, str | int | np.integer) else labels
        if not (columns := list(dict.fromkeys(locate_all(asked, positions_of(names))))):
            raise ValueError("labels is empty; leave it out to explain the predicted labels.")
        return np.array(columns)
    order = np.argsort(-log_odds, kind="stable")
    is_on = np.isin(order, predicted)
    return np.r_[order[is_on][:MOST_PREDICTED], order[~is_on][:RUNNERS_UP]]


class _Split(NamedTuple):
    """How m labels' log-odds get from the row without features to x."""

    reference: Array  #: (m,), at the one end
    plain: Array  #: (m,), at the other, before any evidence or added constraint
    shares: Shares
    labels: list[list[_Line]]


def _split(row: Row, ends: Matrix, columns: Array, names: tuple[Any, ...]) -> _Split:
    model, local = row.model, np.array(np.nan)
    if scores.has_local_log_odds(model):
        estimator, inner = unwrapped(model, ends)
        posterior = estimator.posterior(inner)
        posterior = posterior.with_potentials(posterior.potentials.without_constraints())
        local = local_log_odds(posterior.potentials, columns)
    if np.isnan(local).any():  # the features then account for all of the change
        both = scores.marginal_log_odds(model, ends, columns)
        shares = _shares(
            row, lambda X: scores.marginal_log_odds(model, X, columns), both, len(names)
        )
        return _Split(both[0], both[1], shares, [[] for _ in columns])

    def local_of(X: Matrix) -> Array:
        return local_log_odds(estimator.potentials(unwrapped(model, X)[1]), columns)

    marginals = posterior.marginals()
    both = log_odds_of(marginals[:, columns])
    # Beyond ±30 a probability has too few digits to tell more than the local log-odds do.
    both = np.where((np.abs(both) == CERTAIN) & (local * np.sign(both) > CERTAIN), local, both)
    totals = np.diff(both - local, axis=0)[0]
    # A warning would name rows that the caller never gave.
    with warnings.catch_warnings(action="ignore", category=ApproximationWarning):
        others = shares_of_labels(posterior, marginals, columns, totals)
    lines = [
        _strongest(own, total, names, marginals[1])
        for own, total in zip(others, totals, strict=True)
    ]
    return _Split(
        both[0], both[1], _shares(row, local_of, local, posterior.potentials.row_size), lines
    )


def _shares(row: Row, scores_of: Any, ends: Array, n_scores: int) -> Shares:
    """Share out the change between two (m,) scores, with as many rows as the work allows.

    The model computes ``n_scores`` numbers for each row.
    """
    estimator, n = final_estimator(row.model), len(row.features)
    most = MOST_CHARACTERS if getattr(estimator, "encoder", None) is None else MOST_ENCODED
    n_rows = int(np.clip(MOST_CELLS // (row.n_cells + 4 * n_scores), 64, MOST_ROWS))
    length = sum(len(words.text) for words in row.texts.values())
    # With few words, the average row holds half of them.
    affordable = most * (2 if n <= 32 else 1) // max(length, 1)
    beside = affordable >= min(n_rows, _FEW_ROWS)
    n_rows = min(n_rows, affordable if beside else most // 48)

    # Of a whole book, only as many of the commonest words are tried as can be read once.
    tried = np.arange(n) if beside else row.commonest(most)

    def game(some: Array) -> Array:
        kept = np.zeros((len(some), n), bool)
        kept[:, tried] = some
        return scores_of(row.with_only(kept, once=not beside))

    each = np.full((n, ends.shape[1]), np.nan)
    each[tried], rest = share_out(game, len(tried), ends[0], ends[1], n_rows, beside)
    return Shares(each, rest)


def _strongest(
    shares: Array, total: float, names: tuple[Any, ...], marginals: Array
) -> list[_Line]:
    """Return the lines of the labels with the largest of (L,) shares, and one for all others."""
    listed = np.argsort(-np.abs(shares), kind="stable")[:_MOST_OTHERS]
    lines = [_Line(names[k], shares[k], "label", float(marginals[k])) for k in listed]
    return [*lines, _Line(OTHER_LABELS, total - shares[listed].sum(), "rest")]


def _conditions(
    model: Any, X: Matrix, columns: Array, before: Array, final: Array, **given: Any
) -> list[_Line]:
    """Return what the constraints, and then each known label in turn, add to (m,) log-odds."""
    estimator, steps = final_estimator(model), []
    if "constraints" in given or getattr(estimator, "constraints", None) is not None:
        constraints = given.get("constraints")
        after = scores.marginal_log_odds(model, X, columns, constraints=constraints)[0]
        steps.append(_Line("constraints", after, "constraint"))
    if "evidence" in given:
        names = estimator.label_names_
        named, (known,) = read_evidence(given["evidence"], estimator.graph_, 1)
        # A label that is on tells more than one that is off.
        order = np.argsort(-known, kind="stable")[: np.count_nonzero(known != UNKNOWN)]
        so_far = {}
        for place in order[:_MOST_OTHERS]:
            name, value = names[named[place]], int(known[place])
            so_far[name] = value
            after = scores.marginal_log_odds(model, X, columns, **given | {"evidence": so_far})[0]
            steps.append(_Line(name, after, "evidence", value))
        steps.append(_Line("other evidence", final, "rest"))
    changes = np.diff([before.clip(-CERTAIN, CERTAIN), *(s.contribution for s in steps)], axis=0)
    return [step._replace(contribution=own) for step, own in zip(steps, changes, strict=True)]


def _rest_name(row: Row, shares: Shares) -> str:
    kinds = set(row.features["kind"][np.isnan(shares.each[:, 0])]) or {"word"}
    return f"other {' and '.join(f'{kind}s' for kind in sorted(kinds, reverse=True))}"


def _lines_of_label(features: pd.DataFrame, each: Array, others: list[_Line]) -> pd.DataFrame:
    """Return one label's lines, the largest first, and then those that stand for many features."""
    others = [o for o in others if abs(o.contribution) > _NEGLIGIBLE or o.kind == "baseline"]
    is_measured = ~np.isnan(each)
    more = pd.DataFrame(others, dtype=object).assign(column=None)[features.columns]
    cells = np.vstack([features.to_numpy()[is_measured], more.to_numpy()])
    contributions = np.r_[each[is_measured], [line.contribution for line in others]]
    order = np.lexsort([-contributions, cells[:, 1] == "rest", cells[:, 1] == "baseline"])
    lines = pd.DataFrame(cells[order], columns=features.columns, dtype=object)
    return lines.assign(contribution=contributions[order])
