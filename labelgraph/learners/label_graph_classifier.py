"""The default model."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Tags

from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, Reference
from labelgraph.graph import LabelGraph
from labelgraph.graph.structure import spanning_forest
from labelgraph.inference import Engine, infer
from labelgraph.inference.auto import cheapest_exact
from labelgraph.inference.engine import row_chunks
from labelgraph.learners.base import LabelGraphEstimator
from labelgraph.learners.fields import FieldTrainer, blank_potentials, undirected_graph
from labelgraph.learners.footprint import Footprint
from labelgraph.learners.scoring.cross_fitted import CrossFitted
from labelgraph.learners.scoring.field import fit_score_field
from labelgraph.learners.scoring.portfolio import Portfolio
from labelgraph.learners.scoring.scorer import Scorer, from_log_odds, trust_equally
from labelgraph.learners.wrapping import with_input_tags
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.solvers.blend import fit_blend
from labelgraph.solvers.set_bonus import fit_set_bonus

#: How strongly each label's calibration is drawn towards that of all labels.
SHRINKAGE = 30.0
COUPLING_C = 1.0
#: How many training rows are predicted again, to check that the blend does not invert them.
SEEN_ROWS = 300
#: The field is fitted on at most this many rows, and rows times labels.
MAX_FIELD_ROWS, MAX_FIELD_CELLS = 20_000, 8e6
#: The nanoseconds of exact inference that the field may take for one row.
ROW_BUDGET = 60_000
#: Sets of more labels than this share one score for their size.
MAX_SIZE = 10


class LabelGraphClassifier(LabelGraphEstimator):
    """Strong scores for each label, joined by a random field; it needs no tuning.

    Several unlike learners score each label on rows that they did not see. A field learns how far
    to trust each of them, which labels still depend on each other, and how many labels a row has.
    Label sets that recur in training then get a bonus. The result is one calibrated distribution
    in which every set is possible and inference is exact, so one fit serves every decision rule.

    X may be dense or sparse, unscaled and with gaps; a list of texts; or a DataFrame with numbers,
    dates, categories and texts. NaN in Y is unknown, and is summed out.

    Parameters
    ----------
    estimators : list of scikit-learn classifiers or regressors, optional
        The learners of the scores. They get X as it is, and are cross-fitted on five folds. The
        string ``"default"`` in the list stands for the built-in ones: kernel ridge regressions,
        logistic regression, extra trees, and keywords.
    graph : "auto", or as for ``CRF``, default="auto"
        ``"auto"`` takes the richest graph on which exact inference is cheap. ``"independent"``
        also leaves out the term on the number of labels and the bonus.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    blend_ : Combination
        The weights by which the learners' scores become one for each label.
    field_ : ScoreField
        Its ``couplings`` hold the pair weights and the term on the number of labels.
    set_bonus_ : SetBonus or None
        The recurring ``sets`` and their ``bonus``.

    References
    ----------
    Wolpert (1992), Stacked generalization. Ghamrawi and McCallum (2005), Collective multi-label
    classification.

    Examples
    --------
    >>> from labelgraph import LabelGraphClassifier
    >>> texts = ["a red rose", "the blue sea", "a red boat on the sea", "snow"] * 5
    >>> tags = [["red"], ["sea"], ["red", "sea"], []] * 5
    >>> LabelGraphClassifier().fit(texts, tags).predict(["blue sea"]).tolist()
    [[0, 1]]
    """

    _learns_from_partial_labels = True
    _block_rows = 2**10

    def __init__(
        self,
        estimators: Any = None,
        *,
        graph: Any = "auto",
        engine: str | Engine = "auto",
        decision: Decision = "map",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.graph = graph
        self.engine = engine
        self.decision = decision
        self.constraints = constraints
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def _takes_features_as_given(self) -> bool:
        return True

    @property
    def _estimators(self) -> list[Any]:
        given = "default" if self.estimators is None else self.estimators
        return list(given) if isinstance(given, list | tuple) else [given]

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Reference:
        if not self._estimators:
            raise ValueError("estimators is empty; leave it out to get the default ones.")
        # The default scorers give about ten scores for each cell, and any other gives one.
        n_default = sum(isinstance(estimator, str) for estimator in self._estimators)
        cell = 90 + 25 * len(self._estimators) + 135 * n_default
        Footprint(cell, used_weight=16 * n_default, pair=16).check(self, X, Y)
        if not (isinstance(self.graph, str) and self.graph in ("auto", "tree", "sparse")):
            undirected_graph(self.graph, Y, Y, self._labels, None)  # fail before the long part
        self.scorers_: tuple[Scorer, ...] = tuple(
            Portfolio(self.n_jobs, self.verbose)
            if isinstance(estimator, str) and estimator == "default"
            else CrossFitted(estimator, self.n_jobs, self.verbose, self._labels)
            for estimator in self._estimators
        )
        held_out = np.concatenate([scorer.fit(X, Y, self.seed_) for scorer in self.scorers_])
        rows, weights = _field_rows(Y, self.seed_)
        seen, prior = self._scores(take_rows(X, rows[:SEEN_ROWS])), trust_equally(len(held_out))
        self.blend_ = fit_blend(held_out[:, rows], Y[rows], weights, prior, seen)
        unary = self._fit_field(from_log_odds(self.blend_(held_out)), Y, rows, weights)
        return self._held_out(lambda rows: self._distribution(unary[rows]), len(Y))

    def _scores(self, X: Matrix) -> Array:
        return np.concatenate([scorer(X) for scorer in self.scorers_])

    def _fit_field(self, features: Array, Y: Array, rows: Array, weights: Array) -> Array:
        """Fit the field to some weighted rows of the blended scores, and the bonus to all."""
        trainer = FieldTrainer(
            Y[rows], weights, COUPLING_C, n_jobs=self.n_jobs, verbose=self.verbose, seed=self.seed_
        )
        if isinstance(self.graph, str) and self.graph == "auto":
            trainer.objective = "likelihood"
        choose_shape = partial(self._choose_shape, trainer)
        self.field_, _ = fit_score_field(features[:, rows], trainer, choose_shape, SHRINKAGE)
        self.graph_, self.set_bonus_ = self.field_.couplings.graph, None
        unary = self.field_.unary(features)

        complete = np.flatnonzero((Y != UNKNOWN).all(axis=1))
        exact = self.field_.together and infer(self.field_.couplings).is_exact("log_partition")
        if exact and len(complete) >= len(Y) / 2:
            field = self.field_.potentials(unary[complete])
            self.set_bonus_ = fit_set_bonus(field, Y[complete], self.seed_)
        return unary

    def _choose_shape(self, trainer: FieldTrainer, chances: Array) -> Potentials:
        Y, labels, name = trainer.Y, self._labels, self.graph if isinstance(self.graph, str) else ""
        sizes = np.where(Y == UNKNOWN, chances, Y).sum(axis=1)
        n_sizes = min(int(np.quantile(sizes, 0.99)) + 2, len(labels) + 1, MAX_SIZE + 1)
        if name == "independent" or len(labels) < 3 or np.median(sizes) >= MAX_SIZE:
            n_sizes = 0
        if name != "auto":
            graph = undirected_graph(self.graph, Y, chances, labels, trainer.row_weights)
            return blank_potentials(graph, n_sizes=n_sizes)
        for shape in _richest_first(Y, chances, labels, n_sizes):
            if cheapest_exact(shape, "expectations")[0] <= ROW_BUDGET:
                break
        return shape

    def _potentials(self, X: Matrix) -> Potentials:
        unary = np.empty((X.shape[0], self.graph_.n_labels))
        for rows in row_chunks(len(unary), 2 * self.blend_.weights.size + 4096):
            log_odds = self.blend_(self._scores(take_rows(X, rows)))
            unary[rows] = self.field_.unary(from_log_odds(log_odds))
        return self._distribution(unary)

    @property
    def _coupled_potentials(self) -> Potentials:
        return self._reference_.potentials.parts[1 if self.set_bonus_ else 0]  # the field

    def _distribution(self, unary: Array) -> Potentials:
        field = self.field_.potentials(unary)
        return field if self.set_bonus_ is None else self.set_bonus_(field)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = self.estimators is None
        return with_input_tags(tags, next(iter(self._estimators), None))


def _field_rows(Y: Array, seed: int) -> tuple[Array, Array]:
    """Return the rows to fit the field on, shuffled, and their weights.

    Large data is sampled. A row with a rare label is likelier to be kept, and weighs less.
    """
    wanted = min(MAX_FIELD_ROWS, max(2000, MAX_FIELD_CELLS / Y.shape[1]))
    wanted, generator = min(wanted, len(Y)), np.random.default_rng(seed)
    rarest = np.where(Y == 1, (Y == 1).sum(axis=0, dtype=np.int32), np.int32(len(Y))).min(axis=1)
    chances = np.clip(30 / rarest, wanted / len(Y), 1.0)
    rows = generator.permutation(np.flatnonzero(generator.random(len(Y)) < chances))
    return rows, wanted / len(Y) / chances[rows]


def _richest_first(
    Y: Array, chances: Array, labels: tuple[Any, ...], n_sizes: int
) -> Iterator[Potentials]:
    if len(labels) <= 20:
        yield blank_potentials(LabelGraph.full(labels), n_sizes=n_sizes)
    tree = LabelGraph.from_index(
        labels, spanning_forest(_dependence(Y, chances), 2 * np.log(len(labels)))
    )
    yield blank_potentials(tree, n_sizes=n_sizes)
    yield blank_potentials(tree)


def _dependence(Y: Array, chances: Array) -> Array:
    """Return (L, L) score-test statistics for a coupling between labels, given their scores."""
    known = Y != UNKNOWN
    residuals = np.where(known, Y - chances, 0.0).astype(np.float32)
    variances = (known * chances * (1 - chances)).astype(np.float32)
    return (residuals.T @ residuals) ** 2 / (variances.T @ variances + 1 / COUPLING_C)
