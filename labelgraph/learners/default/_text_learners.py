"""The default base learners for texts. They keep weights of hashed n-grams, and no rows."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from labelgraph._base.progress import progress
from labelgraph._base.types import Array, Matrix
from labelgraph.learners._stacking.base_learner import Holdout
from labelgraph.learners.default._base_learners import MAX_KEYWORD_VALUES, Keywords
from labelgraph.learners.default._label_names import NameMatches
from labelgraph.potentials import UNKNOWN
from labelgraph.preprocessing.feature_views import Views
from labelgraph.preprocessing.table_encoder import TableEncoder
from labelgraph.preprocessing.text_weights import TextWeights
from labelgraph.solvers.sparse_svm import SparseSVMs
from labelgraph.splits.inner import group_folds

#: The machines on all columns together: one that trusts counts, a plain one, and one that lets a
#: single example make a keyword. Each of several text columns gets the first kind too.
SMOOTHINGS = 1.0, 0.0, 0.2
#: With fewer rows than this, each one counts, and there are twice as many folds.
N_FOLDS, FEW_ROWS = 5, 1500
#: The squared length of the measurements together, and of the categories, beside the texts' 1.
BESIDE_TEXT = 0.25
#: Puts a margin on about the scale of log-odds.
_LOG_ODDS = 4.0


class TextEnsemble:
    """Scores the labels by a table's text columns: together, and each by itself.

    Each score gets its own weight in the meta-learner, so a long column cannot drown a short one.
    """

    def __init__(
        self, encoder: TableEncoder, labels: tuple[Any, ...], n_jobs: int | None, verbose: bool
    ) -> None:
        self.encoder, self.labels, self.n_jobs, self.verbose = encoder, labels, n_jobs, verbose

    def fit(self, X: Matrix, Y: Array, seed: int, weights: Array | None, holdout: Holdout) -> Array:
        columns, folds = self.encoder.texts(X), _folds(Y, holdout, seed)
        self.weightings_, rows = zip(*map(TextWeights.fit, columns), strict=True)
        others = self.encoder.without_texts()
        self.others_ = None if others is None else Views().fit(X, others)
        designs, n_counted = self._designs(X, rows), sum(each.shape[1] for each in rows)
        signs = np.where(Y == UNKNOWN, 0, 2 * Y - 1).astype(np.int8)
        own_weights = np.ones(len(Y)) if weights is None else weights
        # Rows come back fold by fold: first every row, and then the singles.
        asked = np.concatenate(folds)
        back = np.r_[np.argsort(asked[: len(Y)]), _places(holdout.singles, asked, len(Y))]
        machines: list[SparseSVMs] = []
        scores = []
        for design in progress(designs, "Fitting base learners on texts", self.verbose):
            smoothings = SMOOTHINGS[: 1 if machines else None]
            targets = np.tile(signs, len(smoothings)), np.repeat(smoothings, Y.shape[1])
            fitted, margins = SparseSVMs.fit(
                design, *targets, own_weights, folds, n_counted, seed, self.n_jobs
            )
            machines.append(fitted)
            scores.append(_from_margins(margins[back], Y.shape[1]))

        keywords: list[Keywords | None] = []
        for texts, words in zip(_known(columns, rows), self.encoder.text_vocabularies, strict=True):
            keywords.append(Keywords() if len(words) * Y.shape[1] <= MAX_KEYWORD_VALUES else None)
            if learner := keywords[-1]:
                scores.append(learner.fit(words(texts), Y, seed, weights, holdout))
        named = [NameMatches.fit(self.labels, texts, Y) for texts in columns]
        twice = np.r_[: len(Y), holdout.singles]
        scores += [found[1][:, twice] for found in named if found]
        self.machines_, self.keywords_ = tuple(machines), tuple(keywords)
        self.names_ = tuple(found[0] if found else None for found in named)
        return np.concatenate(scores, dtype=np.float32)

    def __call__(self, X: Matrix) -> Array:
        columns = self.encoder.texts(X)
        rows = [weigh(texts) for weigh, texts in zip(self.weightings_, columns, strict=True)]
        scores = [
            _from_margins(machines(design), len(self.labels))
            for machines, design in zip(self.machines_, self._designs(X, rows), strict=True)
        ]
        vocabularies, known = self.encoder.text_vocabularies, _known(columns, rows)
        for keywords, words, texts in zip(self.keywords_, vocabularies, known, strict=True):
            scores += [keywords(words(texts))] if keywords else []
        scores += [names(texts) for names, texts in zip(self.names_, columns, strict=True) if names]
        return np.concatenate(scores)

    def _designs(self, X: Matrix, rows: Any) -> list[Matrix]:
        """Return the whole table as one matrix, and then each text column if there is more."""
        views = self.others_(X) if self.others_ else {}
        if len(rows) == 1 and not views:
            return list(rows)
        parts = [each / np.sqrt(len(rows)) for each in rows]
        if "standard" in views:
            scale = np.sqrt(BESIDE_TEXT / views["standard"].shape[1])
            parts.append(sparse.csr_array(views["standard"] * scale))
        if "tfidf" in views:
            parts.append(views["tfidf"] * np.sqrt(BESIDE_TEXT))
        return [sparse.hstack(parts, format="csr", dtype=np.float32), *rows]


def _known(columns: list[Array], rows: Any) -> list[Array]:
    """Empty the texts that got no weights, so that they score as an empty text does."""
    pairs = zip(columns, rows, strict=True)
    return [np.where(np.diff(own.indptr) > 0, texts, "") for texts, own in pairs]


def _from_margins(margins: Array, n_labels: int) -> Array:
    """Return the (2K, n, L) features of (n, K·L) margins."""
    by_machine = margins.reshape(len(margins), margins.shape[1] // n_labels, n_labels)
    log_odds = _LOG_ODDS * by_machine.transpose(1, 0, 2)
    features = log_odds.repeat(2, axis=0)
    expit(log_odds, out=features[1::2])
    return features


def _folds(Y: Array, holdout: Holdout, seed: int) -> list[Array]:
    """Return folds of whole groups, and then folds of the singles, which part their groups."""
    groups, singles = holdout
    numbers = group_folds(Y, groups, N_FOLDS * (2 if len(Y) < FEW_ROWS else 1), seed)
    folds = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    # Two folds leave a fit most of its rows if the singles are few, and each its nearest twin.
    n_folds = min(len(singles), 2 if len(singles) < 0.2 * len(Y) else N_FOLDS)
    by_group = singles[np.argsort(groups[singles], kind="stable")]
    return folds + [by_group[first::n_folds] for first in range(n_folds)]


def _places(singles: Array, asked: Array, start: int) -> Array:
    """Return where each of the singles is among the rows asked from ``start`` on."""
    places = np.empty(start, np.intp)
    places[asked[start:]] = np.arange(start, len(asked))
    return places[singles]
