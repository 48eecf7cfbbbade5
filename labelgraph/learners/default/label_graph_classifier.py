"""The default model."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, Reference
from labelgraph.graph import LabelGraph
from labelgraph.graph.structure_learning import spanning_forest
from labelgraph.inference import Engine, infer
from labelgraph.inference.auto import cheapest_exact
from labelgraph.inference.chunks import row_chunks
from labelgraph.learners._core.base import LabelGraphEstimator
from labelgraph.learners._core.memory_estimate import Footprint
from labelgraph.learners._core.wrapping import with_input_tags
from labelgraph.learners._stacking.base_learner import BaseLearner, from_log_odds
from labelgraph.learners._stacking.calibrated_crf import fit_calibrated_crf
from labelgraph.learners._stacking.cross_fitted import CrossFitted
from labelgraph.learners.default._base_learners import Ensemble
from labelgraph.learners.default._set_bonus import fit_set_bonus
from labelgraph.learners.default._stack import HeldOut, fit_stack, sample_rows, scores_of
from labelgraph.learners.default._training_rows import training_rows
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.preprocessing.table_encoder import TableEncoder
from labelgraph.solvers.crf.template import blank_potentials, undirected_graph
from labelgraph.solvers.crf.trainer import CRFTrainer
from labelgraph.splits.inputs import group_numbers

#: How strongly each label's calibration is drawn towards that of all labels.
SHRINKAGE = 30.0
COUPLING_C = 1.0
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

    X may be dense or sparse, unscaled and with NaN; a list of texts; or a DataFrame with numbers,
    dates, categories and texts. NaN in Y is unknown, and is summed out. Copies of a row, tight
    clusters of rows and rows that follow each other in time are found, and held out together.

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
    relative_meta_learner_ : RelativeMetaLearner or None
        The same for a new row with a copy or another relative in training, if many rows had one.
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

    def fit(self, X: Matrix, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n, d), or n texts
        y : array, sparse matrix or DataFrame of shape (n, L), or n lists of label names
            Cells are 0/1, bool or ±1; NaN is unknown.
        sample_weight : array of shape (n,), optional
            How much each row matters beside the others. Only their ratios count, and 0 drops a
            row. Use weights to favour some rows: copies of a row count as that row once.
        groups : array of shape (n,), optional
            Rows that belong together, such as a patient's visits. They are held out together, so
            that the probabilities hold for new groups.
        """
        return self._check_and_fit(X, y, sample_weight, groups=groups)

    def table_encoder(self) -> TableEncoder | None:
        """Return how the default base learners read a table's columns, if they were given one."""
        ensembles = (each for each in self.base_learners_ if isinstance(each, Ensemble))
        return next((ensemble.views_.encoder_ for ensemble in ensembles), None)

    def _fit(
        self, X: Matrix, Y: Array, sample_weight: Array | None, groups: Any = None
    ) -> Reference:
        self._check_job(X, Y)
        given = None if groups is None else group_numbers(groups, len(Y))
        training = training_rows(X, Y, sample_weight, given)
        self.base_learners_: tuple[BaseLearner, ...] = tuple(
            Ensemble(training.sketch.encoder, self.n_jobs, self.verbose)
            if isinstance(estimator, str) and estimator == "default"
            else CrossFitted(estimator, self.n_jobs, self.verbose, self._labels)
            for estimator in self._estimators
        )
        stack = fit_stack(self.base_learners_, X, Y, training, self.seed_)
        self.blend_, self.relative_meta_learner_ = stack.blend, stack.relative_meta_learner
        return self._fit_bonus(self._fit_crf(stack.held_out, Y), stack.held_out[0], Y)

    def _check_job(self, X: Matrix, Y: Array) -> None:
        if not self._estimators:
            raise ValueError("estimators is empty; leave it out to get the default ones.")
        # The default scorers give about ten scores for each cell, and any other gives one.
        n_default = sum(isinstance(estimator, str) for estimator in self._estimators)
        cell = 90 + 25 * len(self._estimators) + 135 * n_default
        Footprint(cell, used_weight=16 * n_default, pair=16).check(self, X, Y)
        if not (isinstance(self.graph, str) and self.graph in ("auto", "tree", "sparse")):
            undirected_graph(self.graph, Y, Y, self._labels, None)  # fail before the long part

    def _fit_crf(self, held_out: tuple[HeldOut, ...], Y: Array) -> Potentials:
        """Fit the CRF to a sample of the log-odds, and return its potentials of the first rows."""
        rows, log_odds, weights, _ = map(np.concatenate, zip(*held_out, strict=True))
        sample, shares = sample_rows(Y[rows], self.seed_)
        settings: dict[str, Any] = {
            "n_jobs": self.n_jobs,
            "verbose": self.verbose,
            "seed": self.seed_,
        }
        trainer = CRFTrainer(Y[rows[sample]], shares * weights[sample], COUPLING_C, **settings)
        if isinstance(self.graph, str) and self.graph == "auto":
            trainer.objective = "likelihood"
        features, shape_of = from_log_odds(log_odds[sample]), partial(self._choose_shape, trainer)
        self.field_, _ = fit_calibrated_crf(features, trainer, shape_of, SHRINKAGE)
        self.graph_ = self.field_.couplings.graph
        return self._field(held_out[0].log_odds)

    def _fit_bonus(self, field: Potentials, held_out: HeldOut, Y: Array) -> Reference:
        """Fit the bonus, and return potentials in which no row's own set has counted for it."""
        rows, _, weights, groups = held_out
        exact = self.field_.together and infer(self.field_.couplings).is_exact("log_partition")
        bonus = fit_set_bonus(field, Y[rows], weights, groups, self.seed_) if exact else None
        self.set_bonus_ = bonus.fitted if bonus else None

        def potentials_of(some: Array) -> Potentials:
            own = field.take(some)
            return bonus.fitted(own, bonus.changes[groups[some]].toarray()) if bonus else own

        reference = self._held_out(potentials_of, len(rows), weights)
        return Reference(reference.potentials, reference.weights, rows[reference.rows])

    def _choose_shape(self, trainer: CRFTrainer, probabilities: Array) -> Potentials:
        Y, labels, name = trainer.Y, self._labels, self.graph if isinstance(self.graph, str) else ""
        sizes = np.where(Y == UNKNOWN, probabilities, Y).sum(axis=1)
        n_sizes = min(int(np.quantile(sizes, 0.99)) + 2, len(labels) + 1, MAX_SIZE + 1)
        if name == "independent" or len(labels) < 3 or np.median(sizes) >= MAX_SIZE:
            n_sizes = 0
        if name != "auto":
            graph = undirected_graph(self.graph, Y, probabilities, labels, trainer.row_weights)
            return blank_potentials(graph, n_sizes=n_sizes)
        for shape in _richest_first(Y, probabilities, labels, n_sizes):
            if cheapest_exact(shape, "expectations")[0] <= ROW_BUDGET:
                break
        return shape

    def _log_odds(self, X: Matrix) -> tuple[Array, Array]:
        """Return the meta-learners' (n, L) log-odds, and each row's share of the bonus."""
        scores, relative = scores_of(self.base_learners_, X), self.relative_meta_learner_
        log_odds, whole = self.blend_(scores), np.ones(X.shape[0])
        if relative is None:
            return log_odds, whole
        log_odds, shares = relative(X, scores, log_odds)
        return log_odds, shares if relative.is_usual else whole

    def _field(self, log_odds: Array) -> Potentials:
        return self.field_.potentials(self.field_.unary(from_log_odds(log_odds)))

    def _potentials(self, X: Matrix) -> Potentials:
        log_odds, shares = np.empty((X.shape[0], self.graph_.n_labels)), np.empty(X.shape[0])
        for rows in row_chunks(len(shares), 2 * self.blend_.weights.size + 4096):
            log_odds[rows], shares[rows] = self._log_odds(take_rows(X, rows))
        field, changes = self._field(log_odds), np.log(shares.clip(1e-20))[:, None]
        return field if self.set_bonus_ is None else self.set_bonus_(field, changes)

    @property
    def _coupled_potentials(self) -> Potentials:
        return self._reference_.potentials.parts[1 if self.set_bonus_ else 0]  # the field

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = self.estimators is None
        return with_input_tags(tags, next(iter(self._estimators), None))


def _richest_first(
    Y: Array, probabilities: Array, labels: tuple[Any, ...], n_sizes: int
) -> Iterator[Potentials]:
    if len(labels) <= 20:
        yield blank_potentials(LabelGraph.full(labels), n_sizes=n_sizes)
    tree = LabelGraph.from_index(
        labels, spanning_forest(_dependence(Y, probabilities), 2 * np.log(len(labels)))
    )
    yield blank_potentials(tree, n_sizes=n_sizes)
    yield blank_potentials(tree)


def _dependence(Y: Array, probabilities: Array) -> Array:
    """Return (L, L) score-test statistics for a coupling between labels, given their scores."""
    known = Y != UNKNOWN
    residuals = np.where(known, Y - probabilities, 0.0).astype(np.float32)
    variances = (known * probabilities * (1 - probabilities)).astype(np.float32)
    return (residuals.T @ residuals) ** 2 / (variances.T @ variances + 1 / COUPLING_C)
