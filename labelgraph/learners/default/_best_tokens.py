"""Scoring a label by the one token of a text that suits it best.

A text's vector is a mean, in which a word that decides a label is diluted by all the others.
"""

from itertools import pairwise

import numpy as np

from labelgraph._base.parallel.threads import stop_if_interrupted
from labelgraph._base.types import Array
from labelgraph.learners._stacking.base_learner import Holdout
from labelgraph.learners._stacking.cross_fitted import N_FOLDS
from labelgraph.preprocessing.embedding.embeddings import Embeddings, unit_rows
from labelgraph.splits.inner import group_folds

#: A label's name counts as this many of its rows.
NAME_ROWS = 1.0
#: How often the tokens are weighed again, and how sharply the best of a row is preferred.
N_ROUNDS, SHARPNESS = 4, 15.0
#: The most rows that a label learns from, and that give the spread of tokens and of scores.
MAX_POSITIVES, SAMPLE_ROWS = 3000, 500
_BLOCK_VALUES = 2**21


class BestTokens:
    """Each label has two directions, and a text scores its tokens' largest cosine with each.

    One is that of the label's name. The other is learned from the label's rows, as in
    multiple-instance learning (Andrews, Tsochantaridis and Hofmann 2002): find the tokens that
    suit the direction, take the linear discriminant of those against all tokens, and repeat.
    """

    def fit(
        self, texts: Embeddings, names: Array, Y: Array, seed: int, weights: Array, holdout: Holdout
    ) -> Array:
        """Given the names' (L, d) directions, return the (4, n + m, L) held-out features."""
        order = np.random.default_rng(seed).permutation(len(Y))
        sample = texts.take(order[np.diff(texts.starts)[order] > 0][:SAMPLE_ROWS])
        self.centre_ = unit_rows(sample.tokens).mean(axis=0)
        # Each task has the folds, and the rows to score.
        tasks = [(group_folds(Y, holdout.groups, N_FOLDS, seed), np.arange(len(Y)))]
        if len(holdout.singles):
            tasks.append((group_folds(Y, np.arange(len(Y)), N_FOLDS, seed), holdout.singles))
        seen = [folds != fold for folds, _ in tasks for fold in range(N_FOLDS)]
        counted = np.column_stack([*seen, np.ones(len(Y))]) * weights[:, None]
        learned = iter(self._learn(texts, sample, names, Y, order, counted.astype(np.float32)))

        scores = [np.empty((len(rows), 2 * Y.shape[1]), np.float32) for _, rows in tasks]
        for own, (folds, rows) in zip(scores, tasks, strict=True):
            for fold in range(N_FOLDS):
                self._use(names, next(learned), sample)
                own[folds[rows] == fold] = self._scores(texts.take(rows[folds[rows] == fold]))
        self._use(names, next(learned), sample)
        return _features(np.concatenate(scores))

    def __call__(self, texts: Embeddings) -> Array:
        return _features(self._scores(texts))

    def _learn(
        self,
        texts: Embeddings,
        sample: Embeddings,
        names: Array,
        Y: Array,
        order: Array,
        counted: Array,
    ) -> Array:
        """Return (fits, L, d) directions, given how much each row counts in each of the fits."""
        tokens, n_dimensions = self._centred(sample.tokens), len(self.centre_)
        covariance = tokens.T @ tokens * (n_dimensions / len(tokens))
        whiten = np.linalg.inv(covariance + np.eye(n_dimensions)).astype(np.float32)
        learned = np.zeros((counted.shape[1], *names.shape), np.float32)
        order = order[np.diff(texts.starts)[order] > 0]
        for label, name in enumerate(names):
            stop_if_interrupted()
            rows = order[Y[order, label] == 1][:MAX_POSITIVES]
            own, directions = texts.take(rows), learned[:, label]
            tokens, counts = self._centred(own.tokens), np.diff(own.starts)
            for _ in range(N_ROUNDS):
                attention = np.exp(SHARPNESS * (tokens @ directions.T))
                totals = np.add.reduceat(attention, own.starts[:-1])
                attention *= np.repeat(counted[rows] / totals, counts, axis=0)
                directions[:] = unit_rows((attention.T @ tokens + NAME_ROWS * name) @ whiten)
        return learned

    def _use(self, names: Array, learned: Array, sample: Embeddings) -> None:
        """Scale the directions so that their scores have the mean 0 and the variance 1."""
        self.directions_ = np.concatenate([names, learned])
        self.means_ = np.zeros(len(self.directions_), np.float32)
        scores = self._scores(sample)
        spread = scores.std(axis=0) + np.float32(1e-3)
        self.directions_, self.means_ = self.directions_ / spread[:, None], scores.mean(0) / spread

    def _centred(self, tokens: Array) -> Array:
        return unit_rows(unit_rows(tokens) - self.centre_)

    def _scores(self, texts: Embeddings) -> Array:
        """Return (n, 2L) scores, which are 0 for a text without tokens."""
        counts = np.diff(texts.starts)
        scores = np.zeros((len(counts), len(self.means_)), np.float32)
        # The texts of one length make a regular array, whose maximum is quick to take.
        order = np.argsort(counts, kind="stable")
        ends = np.searchsorted(counts[order], np.unique(np.r_[0, counts]), side="right")
        for start, end in pairwise(ends):
            stop_if_interrupted()
            count = counts[order[start]]
            step = max(1, _BLOCK_VALUES // (count * max(self.directions_.shape)))
            for rows in np.split(order[start:end], range(step, end - start, step)):
                cosines = self._centred(texts.take(rows).tokens) @ self.directions_.T
                scores[rows] = cosines.reshape(len(rows), count, -1).max(axis=1) - self.means_
        return scores


def from_deviations(scores: Array) -> Array:
    """Return the (2, n, L) features of standardised scores, of which high ones may say more."""
    scores = scores.clip(-10, 10)
    return np.array([scores, np.maximum(scores - 1, 0)])


def _features(scores: Array) -> Array:
    return np.concatenate([from_deviations(half) for half in np.split(scores, 2, axis=1)])
