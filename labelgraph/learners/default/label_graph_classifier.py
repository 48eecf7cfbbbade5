"""The default model."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from labelgraph._base.limits import memory_limit
from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, Reference
from labelgraph.graph import LabelGraph
from labelgraph.graph.ancestry import with_ancestors
from labelgraph.inference import Engine
from labelgraph.inference.chunks import row_chunks
from labelgraph.inference.couplings import Couplings
from labelgraph.learners._core.base import LabelGraphEstimator
from labelgraph.learners._core.features import read_features
from labelgraph.learners._core.memory_estimate import Footprint
from labelgraph.learners._core.wrapping import with_input_tags
from labelgraph.learners._stacking.base_learner import from_log_odds
from labelgraph.learners.default._base_rates import fit_base_rates
from labelgraph.learners.default._choice import choose_base_learners, table_encoder_of
from labelgraph.learners.default._embedded import (
    EmbeddedTexts,
    EncoderUser,
    described,
    preencoded,
    suggest_encoder,
)
from labelgraph.learners.default._every_row import EveryRow
from labelgraph.learners.default._held_out_scores import HeldOutTruth, Tables
from labelgraph.learners.default._label_model import Field, LabelModelFitter
from labelgraph.learners.default._rare_labels import rare_thresholds
from labelgraph.learners.default._stack import fit_stack, scores_of
from labelgraph.learners.default._taxonomy_field import TaxonomyField
from labelgraph.learners.default._training_rows import TrainingRows, training_rows
from labelgraph.learners.default.many_labels.coupled import CoupledField
from labelgraph.learners.default.many_labels.fitting import (
    ShortlistField,
    fit_field,
    needs_shortlist,
)
from labelgraph.learners.default.many_labels.nested import NESTED_ROWS, NestedField
from labelgraph.learners.default.shortlist.shortlister import Shortlister
from labelgraph.potentials import Potentials, Shortlist
from labelgraph.potentials.taxonomy import given_hierarchy, implied_labels
from labelgraph.preprocessing.embedding.encoders import saved_as
from labelgraph.preprocessing.table_encoder import TableEncoder
from labelgraph.solvers.crf.template import undirected_graph
from labelgraph.splits.inputs import group_numbers

if TYPE_CHECKING:
    import pandas as pd

#: Is handed the function from training rows to their held-out potentials.
_OnHeldOut = Callable[[Callable[[Array], Potentials]], None]


class LabelGraphClassifier(LabelGraphEstimator):
    """Stacking under a conditional random field (CRF); it needs no tuning.

    Several diverse base learners score each label on rows that they did not see, and a meta-learner
    turns those scores into log-odds z. The distribution over label sets is then

        P(y | x) ∝ exp(Σ_j u_j(z)·y_j + Σ_edges θ_jk·y_j·y_k + s(|y|)) · (1 + b(y)),

    where u calibrates each label, θ couples the labels that still depend on each other, s scores
    the size of a set, and b is a bonus for the sets that recur in training. Every set is possible
    and inference is exact, so one fit serves every decision rule.

    X may be dense or sparse, unscaled and with NaN; a list of texts; or a DataFrame with numbers,
    dates, categories and texts. NaN in Y is unknown, and is summed out. Copies of a row, tight
    clusters of rows and rows that follow each other in time are found, and held out together.

    With thousands of labels, or too many rows × labels for the memory, the model instead scores a
    shortlist of some dozens for each row, and puts the CRF over that; see ``Shortlist``. It does
    so by itself, unless it is given ``estimators`` or a ``graph`` other than ``"independent"``,
    and ``has_shortlist`` then is true.

    Parameters
    ----------
    estimators : list of scikit-learn classifiers or regressors, optional
        The base learners. They get X as it is, and are cross-fitted on five folds. The
        string ``"default"`` in the list stands for the built-in ones: kernel ridge regressions,
        logistic regression, extra trees and keywords; for texts, linear SVMs on words and
        character n-grams, keywords, and the labels' names.
    encoder : str, path or object, optional
        A pretrained text encoder, whose embeddings get base learners of their own: the name of a
        model of sentence-transformers, which is then downloaded; its folder; or any object whose
        ``encode`` maps a list of n texts to (n, d) numbers. After ``fit`` it may be set to the
        same encoder in another place.
    graph : "auto", or as for ``CRF``, default="auto"
        ``"auto"`` takes the richest graph on which exact inference is cheap. ``"independent"``
        also leaves out the factor on the number of labels and the bonus.
    hierarchy : mapping, LabelGraph or networkx.DiGraph, optional
        A taxonomy, as in ``Implies.from_hierarchy``: a tree or a DAG, whose nodes need not be
        labels. It takes the place of the CRF's graph. A row with a label has that label's
        ancestors, in training and in every prediction, and no label is likelier than its parent.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    blend_ : Combination
        The meta-learner: the weights by which the base learners' scores become log-odds.
    relative_meta_learner_ : RelativeMetaLearner or None
        The same for a new row with a copy or another relative in training, if many rows had one.
    field_ : ScoreField, or TaxonomyField with a hierarchy
        The first's ``couplings`` hold the pair weights and the factor on the number of labels.
    hierarchy_ : LabelGraph or None
        The taxonomy that was learned with, from parents to children: the labels, then any groups.
    set_bonus_ : SetBonus or None
        The recurring ``sets`` and their ``bonus``.
    base_rates_ : BaseRates or None
        What a row gets whose texts are all empty or unknown, if there are no other features.
    shortlister_, shortlist_field_
        With a shortlist, they take the place of all the above but ``hierarchy_``.
    encoder_name_ : str or None
        The model on the Hugging Face Hub, or the folder, that predicting will open.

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

    field_: Field
    shortlister_: Shortlister | None = None
    shortlist_field_: ShortlistField | None = None
    _learns_from_partial_labels = True
    _held_out_truth_: HeldOutTruth | None = None

    def __init__(
        self,
        estimators: Any = None,
        *,
        encoder: Any = None,
        graph: Any = "auto",
        hierarchy: Any = None,
        engine: str | Engine = "auto",
        decision: Decision = "map",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.encoder = encoder
        self.graph = graph
        self.hierarchy = hierarchy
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
    def _has_slow_features(self) -> bool:
        return self.encoder is not None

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

    def fit_held_out(self, X: Matrix, y: Any, groups: Any = None) -> Callable[[Array], Potentials]:
        """Fit the model, and return a function from (m,) positions in X to held-out potentials.

        The base learners and the bonus for recurring sets saw neither those rows nor their
        groups. The few weights of the meta-learner and the CRF are fitted to all rows.
        """
        found: list[Callable[[Array], Potentials]] = []
        self._check_and_fit(X, y, None, groups=groups, on_held_out=found.append)
        return found[0]

    def prepared_for(self, X: Matrix, label_names: Sequence[Any] = ()) -> Self:
        """Return a copy for many fits on parts of X, in any process, with X's texts encoded now."""
        model = self.__sklearn_clone__()
        if self.encoder is not None:
            X = read_features(copy(model), X, True, True)
            model.encoder = preencoded(self.encoder, X, label_names, self.verbose)
        return model

    @property
    def encoder_name_(self) -> str | None:
        names = (described(each.source(self.encoder)) for each in self._embedded)
        return next(names, None)

    @property
    def hierarchy_(self) -> LabelGraph | None:
        field = self.shortlist_field_ or self.field_
        return field.taxonomy if isinstance(field, TaxonomyField | NestedField) else None

    @property
    def _embedded(self) -> Sequence[EncoderUser]:
        if self.shortlister_:
            return self.shortlister_.embedded
        return [each for each in self.base_learners_ if isinstance(each, EmbeddedTexts)]

    @property
    def held_out_scores_(self) -> "pd.DataFrame":
        """The main metrics under each decision rule, on rows that the base learners did not see.

        The last row, ``"constant"``, has the best that one answer for all rows gets in each metric.
        ``attrs["beats_constant"]`` says whether some gain over it is beyond sampling error, and
        ``attrs["rows"]`` how many rows were scored. It is computed on first use.
        """
        return self._held_out_tables().by_rule.copy()

    @property
    def held_out_label_scores_(self) -> "pd.DataFrame":
        """A row for each label: its ``support`` in training, and its held-out scores.

        ``precision``, ``recall`` and ``f1`` are under ``decision``, ``best_f1`` is under
        ``"f1_macro"``, and ``constant_f1`` is that of always predicting the label. A score is NaN
        if no scored row has the label.
        """
        return self._held_out_tables().by_label.copy()

    def _held_out_tables(self) -> Tables:
        check_is_fitted(self)
        if self._held_out_truth_ is None:
            raise AttributeError("A model file of format 1 has no held-out scores; fit it again.")
        return self._held_out_truth_.tables(self)

    def with_implied_labels(self, Y: Array) -> Array:
        """Return (n, L) labels of 0, 1 and -1 for unknown, and their ancestors."""
        if self.__sklearn_is_fitted__():
            return Y if self.hierarchy_ is None else with_ancestors(self.graph_.edge_index, Y)
        if self.hierarchy is not None and not (
            isinstance(self.graph, str) and self.graph == "auto"
        ):
            raise ValueError("A hierarchy is the model's graph, so leave out one of the two.")
        return implied_labels(self.hierarchy, self._labels, Y)

    def table_encoder(self) -> TableEncoder | None:
        """Return how the default base learners read a table's columns, if they were given one."""
        if self.shortlister_:
            return self.shortlister_.table_encoder()
        return table_encoder_of(self.base_learners_)

    def _wants_shortlist(self, X: Matrix, Y: Matrix) -> bool:
        has_own_graph = isinstance(self.graph, str) and self.graph in ("auto", "independent")
        if not (has_own_graph and self._estimators == ["default"]):
            return False
        return (
            needs_shortlist(X, Y, self.hierarchy is not None)
            or self._footprint.n_bytes(self, X, Y.shape[1]) > memory_limit()
        )

    @property
    def _block_rows(self) -> int:  # type: ignore[override]
        # A shortlist's block unpacks each label's weights once, for all its rows.
        return 2**11 if self.has_shortlist else 2**10

    @property
    def _footprint(self) -> Footprint:
        """The memory of a fit that scores every label."""
        # The default base learners give about ten scores per row and label, and any other one.
        n_default = sum(isinstance(estimator, str) for estimator in self._estimators)
        cell = 90 + 25 * len(self._estimators) + 135 * (n_default + (self.encoder is not None))
        return Footprint(cell, used_weight=16 * n_default, pair=16)

    def _fit(
        self,
        X: Matrix,
        Y: Array,
        sample_weight: Array | None,
        groups: Any = None,
        on_held_out: _OnHeldOut | None = None,
    ) -> Reference:
        given = None if groups is None else group_numbers(groups, Y.shape[0])
        if sparse.issparse(Y):
            return self._fit_shortlists(X, Y, sample_weight, given, on_held_out)
        self._check_job(X, Y)
        # 1. Count copies once, and find the rows that must be held out together.
        training = training_rows(X, Y, sample_weight, given)
        # 2. Stack the base learners' held-out scores into log-odds.
        table = training.sketch.encoder
        settings = self._labels, self.n_jobs, self.verbose
        self.base_learners_ = choose_base_learners(self._estimators, self.encoder, table, *settings)
        if self.encoder is None:
            suggest_encoder(table, len(Y), self.verbose)
        stack = fit_stack(self.base_learners_, X, Y, training, self.seed_)
        self.blend_, self.relative_meta_learner_ = stack.meta_learner, stack.relative_meta_learner
        # 3. Calibrate and couple them in a CRF, and raise the sets that recur.
        fitter = LabelModelFitter(self.graph, self.hierarchy, *settings, self.seed_)
        field, every_row = fitter.fit(stack.held_out, Y, training.kinds, training.groups_recur)
        self.field_, self.set_bonus_ = field, every_row.bonus.fitted if every_row.bonus else None
        self.graph_ = field.graph if isinstance(field, TaxonomyField) else field.couplings.graph
        self.base_rates_ = fit_base_rates(
            self.base_learners_, self.blend_, self._with_bonus, X, Y, training
        )
        if on_held_out:
            on_held_out(every_row)
        return self._keep_held_out(every_row, Y, training)

    def _fit_shortlists(
        self,
        X: Matrix,
        Y: Matrix,
        weights: Array | None,
        groups: Array | None,
        on_held_out: _OnHeldOut | None,
    ) -> Reference:
        labels, seed = self._labels, self.seed_
        taxonomy = None if self.hierarchy is None else given_hierarchy(self.hierarchy, labels)
        self.base_learners_ = ()
        self.shortlister_ = own = Shortlister(labels, self.encoder, self.n_jobs, self.verbose, seed)
        held_out = (own.held_out_for_all if on_held_out else own.fit)(X, Y, weights, groups)
        structure = labels, taxonomy, self.graph == "auto"
        self.shortlist_field_ = field = fit_field(held_out, X, Y, weights, groups, structure, seed)
        self.graph_, (rows, columns, log_odds, shares) = field.blank.graph, held_out

        def potentials_of(places: Array) -> Potentials:
            return field.potentials(columns[places], log_odds[places], Y[rows[places]])

        if on_held_out:
            on_held_out(potentials_of)
        most = None if taxonomy is None else NESTED_ROWS
        reference = self._held_out(potentials_of, len(rows), shares, most)
        kept, shares = rows[reference.rows], shares[reference.rows]
        reference.rows = kept
        alike = kept if groups is None else groups[kept]
        support = (Y == 1).sum(axis=0)
        self._held_out_truth_ = HeldOutTruth(Y[kept], shares, alike, support, None)
        return reference

    def _couplings(self) -> Couplings:
        field, potentials = self.shortlist_field_, self._reference_.potentials
        if isinstance(field, CoupledField) and isinstance(potentials, Shortlist):
            return field.couplings(potentials)
        return super()._couplings()

    @property
    def _n_rows(self) -> float:
        if self._row_hashes_ is None:
            return super()._n_rows
        sample = self._row_hashes_[1]  # copies of a row count once
        return len(np.unique(sample.hashes)) * 2**32 / (sample.limit + 1)

    def _keep_held_out(self, every_row: EveryRow, Y: Array, training: TrainingRows) -> Reference:
        """Return a sample of the held-out rows for the F1 thresholds, and keep their labels."""
        held_out = every_row.held_out[0]
        rows = held_out.rows
        reference = self._held_out(lambda some: every_row(rows[some]), len(rows), held_out.weights)
        sample, rare_sets = np.asarray(reference.rows), None
        reference.rows = rows[sample]
        if len(sample) < len(rows) and self.hierarchy is None:
            reference.rare_thresholds, rare_sets = rare_thresholds(
                self.field_.alone, every_row, Y[reference.rows]
            )
        self._held_out_truth_ = HeldOutTruth.of(Y, training, held_out, sample, rare_sets)
        return reference

    def _check_job(self, X: Matrix, Y: Array) -> None:
        if not self._estimators:
            raise ValueError("estimators is empty; leave it out to get the default ones.")
        self._footprint.check(self, X, Y)
        if not (isinstance(self.graph, str) and self.graph in ("auto", "tree", "sparse")):
            undirected_graph(self.graph, Y, Y, self._labels, None)  # fail before the long part

    def _unary(self, X: Matrix) -> tuple[Array, Array]:
        """Return the CRF's (n, L) unary potentials, and each row's share of the bonus."""
        scores, relative = scores_of(self.base_learners_, X), self.relative_meta_learner_
        log_odds = for_new_groups = self.blend_(scores)
        shares = np.ones(X.shape[0])
        if relative is not None:
            log_odds, nearness = relative(X, scores, log_odds)
            shares = nearness if relative.is_usual else shares
        unary = self.field_.unary(from_log_odds(log_odds))
        if self.base_rates_ is not None:
            is_empty = self.base_rates_.applies(for_new_groups)
            unary[is_empty], shares[is_empty] = self.base_rates_.unary, 1.0
        return unary, shares

    def _unary_in_chunks(self, X: Matrix) -> tuple[Array, Array]:
        """Return the (n, L) unary potentials, and the (n, 1) changes to the bonus."""
        unary, shares = np.empty((X.shape[0], self.graph_.n_labels)), np.empty(X.shape[0])
        for rows in row_chunks(len(shares), 2 * self.blend_.weights.size + 4096):
            unary[rows], shares[rows] = self._unary(take_rows(X, rows))
        return unary, np.log(shares.clip(1e-20))[:, None]

    def _open_encoder(self) -> None:
        for embedded in self._embedded:
            embedded.use(self.encoder)

    def _potentials(self, X: Matrix) -> Potentials:
        self._open_encoder()
        if self.shortlister_ and self.shortlist_field_:
            return self.shortlist_field_.potentials(*self.shortlister_(X))
        return self._with_bonus(*self._unary_in_chunks(X))

    def _known_modes(self, X: Matrix) -> Array | None:
        if self.shortlister_ or self.set_bonus_ is None or not X.shape[0]:
            return None
        self._open_encoder()
        unary, changes = self._unary_in_chunks(X)
        return self.set_bonus_.modes(self.field_.potentials(unary), changes)

    def _with_bonus(self, unary: Array, changes: Array | float = 0.0) -> Potentials:
        crf = self.field_.potentials(unary)
        return crf if self.set_bonus_ is None else self.set_bonus_(crf, changes)

    def __dir__(self) -> list[str]:
        """Leave out the held-out scores: to list or display a model reads all that is listed."""
        names = (name for name in object.__dir__(self) if not name.startswith("held_out_"))
        return [name for name in names if hasattr(self, name)]

    def __sklearn_clone__(self) -> Self:
        """Share the encoder: a copy would double its weights, and encode each text again."""
        without = copy(self)
        without.encoder = None
        twin = super(LabelGraphClassifier, without).__sklearn_clone__()
        twin.encoder = self.encoder
        return twin

    def _saved_state(self) -> dict[str, Any]:
        return vars(self) | {"encoder": saved_as(self.encoder)}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = self.estimators is None
        return with_input_tags(tags, next(iter(self._estimators), None))
