"""The base learners on the embeddings that a pretrained encoder gives of each text column."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labelgraph._base.hints import hint
from labelgraph._base.keywords import keyword
from labelgraph._base.types import Array, Matrix
from labelgraph.learners._stacking.base_learner import BaseLearner, Holdout
from labelgraph.learners._stacking.cross_fitted import CrossFitted
from labelgraph.learners.default._base_learners import KernelRidge
from labelgraph.learners.default._best_tokens import BestTokens, from_deviations
from labelgraph.learners.independent.binary_relevance import BinaryRelevance
from labelgraph.preprocessing.embedding.embeddings import PROBES, Embeddings, are_alike, unit_rows
from labelgraph.preprocessing.embedding.encoders import (
    HOW_TO_GIVE,
    Encoder,
    Preencoded,
    open_encoder,
)
from labelgraph.preprocessing.embedding.files import locate
from labelgraph.preprocessing.embedding.transformer import MAX_TOKENS
from labelgraph.preprocessing.spelling import words_of_name
from labelgraph.preprocessing.table_encoder import TableEncoder, has_text, is_table

FOR_ENGLISH = "intfloat/e5-small-v2"
#: Below this many rows, an encoder helps enough to be mentioned.
FEW_ROWS = 2000
#: The kernel's (gamma, ridge), and the inverse penalty of the logistic regression.
KERNEL, C = (1.0, 0.5), 5.0
#: The most rows times labels times dimensions at which a logistic regression pays.
MAX_LOGISTIC_VALUES = 1e9
#: Past about this many bytes of token vectors, a fit does without them.
MAX_TOKEN_BYTES = 2**30
#: The likeness to a label's name counts most while the label has fewer rows than this.
NAME_ROWS = 5
#: This many names join the probes, which an encoder of a narrow vocabulary might not tell apart.
_N_PROBED_NAMES = 8


class EncoderUser:
    """A fitted part that needs a pretrained encoder for a table's text columns.

    It keeps the encoder's name and fingerprint. The encoder itself is opened on first use.
    """

    _encoder: Encoder | None = None
    #: What the estimator's parameter was when the encoder was opened.
    _given: Any = None
    #: That parameter as a string, and the folder or name that it stood for; None for an object.
    spelled_: str | None
    source_: Any

    def __init__(
        self,
        given: Any,
        table: TableEncoder | None,
        labels: tuple[Any, ...],
        n_jobs: int | None,
        verbose: bool,
    ) -> None:
        if not has_text(table):
            raise ValueError(
                f"{keyword('encoder')} is set, but there is no text to encode. Give a list of "
                "texts, or a table with a column of texts; short strings that recur are read as "
                f"categories. For a file, {keyword('kinds', {'title': 'text'})} corrects that."
            )
        self.table: Any = table
        self.labels, self.n_jobs, self.verbose = labels, n_jobs, verbose
        self._remember(given, open_encoder(given))

    def first_use(self) -> Encoder:
        """Return the encoder for a fit, and note how it can be recognised later."""
        assert self._encoder is not None
        self.prompt_ = self._encoder.prompt
        self.fingerprint_ = self._encoder(self._probes, self.prompt_).vectors
        return self._encoder

    def source(self, given: Any) -> Any:
        """Return the folder, name or object that the estimator's parameter stands for.

        What was a folder stays that folder, whatever the working directory is now. If it has gone,
        a relative path may find it again.
        """
        if not isinstance(given, str | os.PathLike):
            return given.source if isinstance(given, Preencoded) else given
        has_moved = isinstance(self.source_, Path) and not self.source_.is_dir()
        if str(given) != self.spelled_ or (has_moved and Path(given).is_dir()):
            return locate(given)
        return self.source_

    def use(self, given: Any) -> None:
        """Open the encoder that the estimator now has, and refuse any but that of the fit."""
        if self._encoder is not None and given is self._given:
            return
        if given is None:
            raise ValueError(f"This model was fitted with an encoder. Give it {HOW_TO_GIVE}.")
        encoder = open_encoder(given if isinstance(given, Preencoded) else self.source(given))
        now = encoder(self._probes, self.prompt_)
        lacks_tokens = self._needs_tokens and not len(now.tokens)
        if lacks_tokens or not are_alike(self.fingerprint_, now.vectors):
            raise ValueError(
                f"The encoder {described(encoder.source)} is not the one that this model was "
                f"fitted with: it gives {'no tokens' if lacks_tokens else 'other embeddings'}. "
                f"Fit again, or give the original encoder {HOW_TO_GIVE}."
            )
        self._remember(given, encoder)

    def _remember(self, given: Any, encoder: Encoder) -> None:
        is_named = isinstance(given, str | os.PathLike)
        self.spelled_, self.source_ = (str(given), encoder.source) if is_named else (None, None)
        self._encoder, self._given = encoder, given

    @property
    def _needs_tokens(self) -> bool:
        return False

    @property
    def _probes(self) -> list[str]:
        return [*PROBES, *names_as_texts(self.labels[:_N_PROBED_NAMES])]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}


class EmbeddedTexts(EncoderUser):
    """Encodes each text column, and pools the scores of its base learners."""

    def fit(self, X: Matrix, Y: Array, seed: int, weights: Array | None, holdout: Holdout) -> Array:
        columns, encoder = self.table.texts(X), self.first_use()
        self.n_labels_ = Y.shape[1]
        names = encoder(names_as_texts(self.labels), self.prompt_)
        with_tokens = _tokens_fit(columns, self.fingerprint_.shape[1])
        features = [np.empty((0, len(Y) + len(holdout.singles), Y.shape[1]), np.float32)]
        self.views_ = tuple(
            EmbeddingView(self.n_jobs) if (column != column[0]).any() else None
            for column in columns
        )
        for view, column in zip(self.views_, columns, strict=True):
            if view:  # nothing is learned from a constant column
                texts = encoder(column, self.prompt_, with_tokens, self.verbose)
                features.append(view.fit(texts, names, Y, seed, weights, holdout))
        return np.concatenate(features, dtype=np.float32)

    def __call__(self, X: Matrix) -> Array:
        features = [np.empty((0, X.shape[0], self.n_labels_))]
        assert self._encoder is not None
        for view, column in zip(self.views_, self.table.texts(X), strict=True):
            if view:
                features.append(view(self._encoder(column, self.prompt_, view.tokens_ is not None)))
        return np.concatenate(features)

    @property
    def _needs_tokens(self) -> bool:
        return any(view and view.tokens_ for view in self.views_)


class EmbeddingView:
    """The base learners of one column."""

    def __init__(self, n_jobs: int | None) -> None:
        self.n_jobs = n_jobs

    def fit(
        self,
        texts: Embeddings,
        names: Embeddings,
        Y: Array,
        seed: int,
        weights: Array | None,
        holdout: Holdout,
    ) -> Array:
        self.centre_ = centre_of(texts.vectors)
        vectors = around(self.centre_, texts.vectors)
        learners: list[BaseLearner] = [KernelRidge("euclidean", [KERNEL])]
        if vectors.size * Y.shape[1] <= MAX_LOGISTIC_VALUES:
            learners.append(CrossFitted(BinaryRelevance(C=C, n_jobs=self.n_jobs)))
        contrasts = _contrasts(names.vectors)
        if trust := _trust_in(contrasts, vectors, Y):
            learners.append(NameSimilarity(contrasts))
        self.base_learners_ = tuple(learners)
        features = [learner.fit(vectors, Y, seed, weights, holdout) for learner in learners]
        self.tokens_ = BestTokens() if len(texts.tokens) else None
        if self.tokens_:
            directions = trust * _contrasts(_mean_tokens(names))
            weights = np.ones(len(Y)) if weights is None else weights
            features.append(self.tokens_.fit(texts, directions, Y, seed, weights, holdout))
        return np.concatenate(features, dtype=np.float32)

    def __call__(self, texts: Embeddings) -> Array:
        vectors = around(self.centre_, texts.vectors)
        features = [learner(vectors) for learner in self.base_learners_]
        return np.concatenate([*features, self.tokens_(texts)] if self.tokens_ else features)


class NameSimilarity:
    """The cosine of a text with each label's name. It learns nothing that must be held out."""

    def __init__(self, directions: Array) -> None:
        self.directions = directions

    def fit(self, X: Matrix, Y: Array, seed: int, weights: Array | None, holdout: Holdout) -> Array:
        self.spread_ = (X @ self.directions.T).std(axis=0) + np.float32(1e-3)
        self.rarity_ = np.sqrt(NAME_ROWS / (NAME_ROWS + (Y == 1).sum(axis=0)), dtype=np.float32)
        return self(np.concatenate([X, X[holdout.singles]]))

    def __call__(self, X: Matrix) -> Array:
        return from_deviations(X @ self.directions.T / self.spread_) * self.rarity_


def preencoded(given: Any, X: Matrix, labels: Sequence[Any], verbose: bool) -> Any:
    """Return an encoder that already knows all that a fit on some rows of X would ask it."""
    with warnings.catch_warnings(action="ignore"):  # each fit will give them
        table = TableEncoder().fit(X) if is_table(X) else None
    if table is None or not has_text(table):
        return given
    columns, encoder = table.texts(X), open_encoder(given)
    with_tokens = _tokens_fit(columns, encoder(PROBES, encoder.prompt).vectors.shape[1])
    return Preencoded.of(
        encoder, [*np.concatenate(columns), *names_as_texts(labels)], with_tokens, verbose
    )


def suggest_encoder(table: TableEncoder | None, n_rows: int, verbose: bool) -> None:
    """Mention the option where it gains most."""
    if has_text(table) and n_rows < FEW_ROWS:
        hint(
            "With text and few rows, a pretrained encoder usually predicts better. For English, "
            f"pip install 'labelgraph[encoder]' and set {keyword('encoder', FOR_ENGLISH)}, which "
            "downloads 130 MB.",
            verbose,
        )


def described(source: Any) -> str:
    """Name a folder, a model of the Hub or an object."""
    if isinstance(source, str | Path):
        return str(source)
    return f"<{getattr(source, 'class_name', type(source).__name__)} object>"


def _tokens_fit(columns: list[Array], n_dimensions: int) -> bool:
    lengths = np.fromiter(map(len, np.concatenate(columns)), np.int64)
    return np.minimum(lengths / 4, MAX_TOKENS).sum() * n_dimensions <= MAX_TOKEN_BYTES


def names_as_texts(labels: Sequence[Any]) -> list[str]:
    """Spell ``cast-iron`` and ``castIron`` as two words. A name without a letter says nothing."""
    spaced = (" ".join(words_of_name(str(label))) for label in labels)
    return [name if any(map(str.isalpha, name)) else "" for name in spaced]


def centre_of(vectors: Array) -> Array:
    """Return the mean of the vectors that are not those of empty texts."""
    return vectors.sum(axis=0, dtype=np.float64) / max(1, vectors.any(axis=1).sum())


def around(centre: Array, vectors: Array) -> Array:
    """Return the directions from a centre, at which an empty text lies."""
    offsets = (vectors - centre.astype(np.float32)) * vectors.any(axis=1, keepdims=True)
    return unit_rows(offsets * (np.vecdot(offsets, offsets)[:, None] > 1e-10))  # not rounding


def _contrasts(names: Array) -> Array:
    """Return what sets each name apart from the others, if there are any."""
    return around(centre_of(names), names) if names.any(axis=1).sum() > 1 else names


def _trust_in(names: Array, vectors: Array, Y: Array) -> float:
    """Return how far, from 0 to 1, the labels' rows are nearer to their names than others are.

    It is one number for all labels, so no row can teach it its own labels.
    """
    told = names.any(axis=1) & (Y == 1).any(axis=0)
    cosines, is_on = vectors @ names[told].T, Y[:, told] == 1
    leads = (cosines * is_on).sum(axis=0) / is_on.sum(axis=0) - cosines.mean(axis=0)
    leads /= cosines.std(axis=0) + 1e-3
    if not len(leads):
        return 0.0
    return float(np.clip(2 * (leads.mean() - 2 * leads.std() / np.sqrt(len(leads))), 0, 1))


def _mean_tokens(names: Embeddings) -> Array:
    totals = np.zeros(names.vectors.shape, np.float32)
    owners = np.repeat(np.arange(len(totals)), np.diff(names.starts))
    np.add.at(totals, owners, unit_rows(names.tokens))
    return unit_rows(totals)
