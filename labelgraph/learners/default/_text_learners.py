"""The default base learners for texts, which they know by hashed n-grams only."""

from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.utils.extmath import row_norms

from labelgraph._base.progress import progress
from labelgraph._base.types import Array, Matrix
from labelgraph.learners._stacking.base_learner import Holdout
from labelgraph.learners.default._base_learners import MAX_KEYWORD_VALUES, KernelRidge, Keywords
from labelgraph.learners.default._kernel_ridge import MAX_EXACT_ROWS
from labelgraph.learners.default._label_names import NameMatches
from labelgraph.potentials import UNKNOWN
from labelgraph.preprocessing.feature_views import Views
from labelgraph.preprocessing.ngrams import FRAGMENTS
from labelgraph.preprocessing.speller import Speller
from labelgraph.preprocessing.table_encoder import TableEncoder
from labelgraph.preprocessing.text_weights import TextWeights
from labelgraph.solvers.sparse_svm import SparseSVMs
from labelgraph.splits.inner import group_folds

#: The machines on all columns together: one that trusts counts, a plain one, and one that lets a
#: single example make a keyword. Each of several text columns gets the first kind too.
SMOOTHINGS = 1.0, 0.0, 0.2
#: The last of them adds nothing if the typical label has this many examples.
MANY_EXAMPLES = 1000
#: Singles that are under this share of the rows join other groups' folds, and cost no further fit.
FEW_SINGLES = 0.1
#: With fewer rows than this, each one counts, and there are twice as many folds.
N_FOLDS, FEW_ROWS = 5, 1500
#: The squared length of the measurements together, and of the categories, beside the texts' 1.
BESIDE_TEXT = 0.25
#: From this many characters per row, it pays to compare whole texts, by kernels with these
#: (gamma, ridge). Large data gets the first only.
LONG_TEXT, KERNELS = 400, [(1.0, 0.3), (2.0, 0.1)]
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
        columns, (folds, back) = self.encoder.texts(X), _folds(Y, holdout, seed)
        self.weightings_, rows = zip(*map(TextWeights.fit, columns), strict=True)
        others = self.encoder.without_texts()
        self.others_ = None if others is None else Views().fit(X, others)
        designs, n_counted = self._designs(X, rows), sum(each.shape[1] for each in rows)
        signs = np.where(Y == UNKNOWN, 0, 2 * Y - 1).astype(np.int8)
        own_weights = np.ones(len(Y)) if weights is None else weights
        n_together = 2 if np.median((Y == 1).sum(axis=0)) >= MANY_EXAMPLES else 3
        machines: list[SparseSVMs] = []
        scores = []
        for design in progress(designs, "Fitting base learners on texts", self.verbose):
            smoothings = SMOOTHINGS[: 1 if machines else n_together]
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
        self.kernel_ = None
        if sum(map(len, chain(*columns))) >= LONG_TEXT * len(Y) and len(Y) > 1:
            self.kernel_ = KernelRidge("euclidean", KERNELS[: 1 if len(Y) > MAX_EXACT_ROWS else 2])
            scores.append(self.kernel_.fit(self._words(rows), Y, seed, weights, holdout))
        named = [NameMatches.fit(self.labels, texts, Y) for texts in columns]
        twice = np.r_[: len(Y), holdout.singles]
        scores += [found[1][:, twice] for found in named if found]
        self.machines_, self.keywords_ = tuple(machines), tuple(keywords)
        self.names_ = tuple(found[0] if found else None for found in named)
        self.spellers_ = tuple(
            Speller.fit(texts, weighting.vocabulary, own, names.vocabulary if names else None)
            for texts, weighting, own, names in zip(
                columns, self.weightings_, rows, self.names_, strict=True
            )
        )
        return np.concatenate(scores, dtype=np.float32)

    def __call__(self, X: Matrix) -> Array:
        written = self.encoder.texts(X)
        columns = [respell(texts) for respell, texts in zip(self.spellers_, written, strict=True)]
        rows = [weigh(texts) for weigh, texts in zip(self.weightings_, columns, strict=True)]
        scores = [
            _from_margins(machines(design), len(self.labels))
            for machines, design in zip(self.machines_, self._designs(X, rows), strict=True)
        ]
        vocabularies, known = self.encoder.text_vocabularies, _known(columns, rows)
        for keywords, words, texts in zip(self.keywords_, vocabularies, known, strict=True):
            scores += [keywords(words(texts))] if keywords else []
        scores += [self.kernel_(self._words(rows))] if self.kernel_ else []
        scores += [names(texts) for names, texts in zip(self.names_, columns, strict=True) if names]
        return np.concatenate(scores)

    def _words(self, rows: Any) -> Matrix:
        """Return the weights of the words and pairs alone, in rows of length 1."""
        widths = [np.searchsorted(each.vocabulary.kinds, FRAGMENTS) for each in self.weightings_]
        words = sparse.hstack([own[:, :n] for own, n in zip(rows, widths, strict=True)], "csr")
        return sparse.diags_array(1 / row_norms(words).clip(1e-6), format="csr") @ words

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


def _folds(Y: Array, holdout: Holdout, seed: int) -> tuple[list[Array], Array]:
    """Return the rows that each fit goes without, and where among all those the scores are.

    Every row is left out once with its group, and each of the singles once more, apart from it.
    """
    groups, singles = holdout
    numbers = group_folds(Y, groups, N_FOLDS * (2 if len(Y) < FEW_ROWS else 1), seed)
    n_folds, turns = numbers.max() + 1, np.argsort(np.argsort(groups[singles], kind="stable"))
    if len(singles) < FEW_SINGLES * len(Y) and n_folds >= N_FOLDS:
        apart = (numbers[singles] + 1 + turns % (n_folds - 1)) % n_folds
    else:
        apart = n_folds + turns % N_FOLDS
    numbers, rows = np.r_[numbers, apart], np.r_[: len(Y), singles]
    folds = [rows[numbers == number] for number in np.unique(numbers)]
    return folds, np.argsort(np.argsort(numbers, kind="stable"))
