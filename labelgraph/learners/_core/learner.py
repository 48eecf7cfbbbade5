"""What a method defines, and how ``fit`` calls it. The users' side is in ``base.py``."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from labelgraph._base.parallel.dask_backend import refuse_lazy
from labelgraph._base.row_hashes import HashSample, hash_rows
from labelgraph._base.rows import take_rows
from labelgraph._base.seeds import as_seed
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Choices, Decision, Reference, check_decision
from labelgraph.decisions.constant import constant_answers
from labelgraph.graph import LabelGraph
from labelgraph.inference import Engine
from labelgraph.inference.couplings import Couplings, measure_couplings
from labelgraph.inference.derived.feasibility import check_constraints
from labelgraph.inference.registry import as_engine
from labelgraph.labels.matrix import dense_labels, read_labels, sparse_labels
from labelgraph.labels.sets import distinct_sets
from labelgraph.learners._core.features import check_finite, read_features
from labelgraph.learners._core.memory_estimate import advising_the_default
from labelgraph.learners._core.targets import read_targets, read_weights
from labelgraph.potentials import UNKNOWN, Potentials, Shortlist
from labelgraph.preprocessing.typical_row import typical_row

if TYPE_CHECKING:
    from labelgraph.preprocessing.table_encoder import TableEncoder

#: The most training rows whose potentials a model keeps, for F1 thresholds and couplings.
REFERENCE_ROWS = 2500


class Learner(BaseEstimator):
    """The hooks of an estimator. Only ``_fit`` and ``_potentials`` must be defined."""

    engine: str | Engine
    decision: Decision
    constraints: Any
    n_jobs: int | None
    random_state: Any
    graph_: LabelGraph
    #: What ``hash_rows`` made of the training rows. A file of format 1 has none.
    _row_hashes_: tuple[HashSample, ...] | None = None
    #: The (1, d) medians that ``explain`` measures columns against. Texts and format 1 have none.
    typical_row_: Matrix | None = None
    #: Whether ``_fit`` takes -1 in Y, for a label that is not known.
    _learns_from_partial_labels = False
    #: Whether scikit-learn's checks may expect ``predict`` to be the rounded probabilities.
    _rounds_marginals = True
    #: The most rows in a block of ``predict``: fewer where each takes long, so threads share them.
    _block_rows = 2**16
    #: What the method does with the columns of X, which tells a caller how to prepare a table:
    #: it weighs them ``"as given"``, has them ``"rescaled"`` first, or takes ``"distances"``.
    feature_use: ClassVar[Literal["as given", "rescaled", "distances"]] = "as given"

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Reference | None:
        """Learn from checked inputs, Y being (n, L) int8, and set ``graph_`` over ``_labels``.

        Return held-out potentials of training rows (see ``_held_out``), or None if there are none.
        """
        raise NotImplementedError

    def _wants_shortlist(self, X: Matrix, Y: Matrix) -> bool:
        """Whether ``_fit`` is to get Y as CSR, and the potentials are to be a ``Shortlist``."""
        return False

    def _potentials(self, X: Matrix) -> Potentials:
        """Return the potentials of checked features."""
        raise NotImplementedError

    def _choices(self, X: Matrix) -> Choices | Potentials | None:
        """Return what the method itself picks, for ``decision="own"``, if the posterior cannot say.

        A method whose rule is to maximise a score of its own returns that, to be searched.
        """
        return None

    def _known_marginals(self, X: Matrix) -> Array | None:
        """Return the (n, L) marginals of the potentials, if they are known without inference."""
        return None

    def _known_modes(self, X: Matrix) -> Array | None:
        """Return the (n, L) most probable sets, if the method has a shorter way to them."""
        return None

    @property
    def _takes_features_as_given(self) -> bool:
        """Whether X goes unconverted to a wrapped estimator."""
        return False

    @property
    def _has_slow_features(self) -> bool:
        """Whether the potentials take so long that a large prediction should show its progress."""
        return False

    def _couplings(self) -> Couplings:
        """Return the numbers behind ``couplings``: the edges of ``graph_``, then further pairs."""
        potentials, weights = self._reference_.potentials, self._reference_.weights
        weights = np.ones(potentials.n_rows) if weights is None else weights
        return measure_couplings(self.graph_, potentials, weights * self._n_rows / weights.sum())

    @property
    def _n_rows(self) -> float:
        """How many independent rows the training data is worth."""
        return self._packed_sets_.shape[0]

    @property
    def takes_scores(self) -> bool:
        """Whether X holds another model's score for each label, and so must not be prepared."""
        return False

    def table_encoder(self) -> "TableEncoder | None":
        """Return how the fitted model reads a table's columns, or None if it takes only numbers."""
        return None

    def with_implied_labels(self, Y: Array) -> Array:
        """Return (n, L) labels of 0, 1 and -1 for unknown, completed as ``fit`` completes them."""
        return Y

    # The rest serves the hooks, and is not overridden.

    @property
    def has_shortlist(self) -> bool:
        """Whether the labels are so many that each row's potentials list only the likely ones."""
        return isinstance(self._reference_.potentials, Shortlist)

    @property
    def label_sets_(self) -> Matrix:
        """The distinct label sets of the training rows, as (S, L); unknown labels are off.

        They are sparse if the model ``has_shortlist``.
        """
        return distinct_sets(self._training_sets)[0]

    def constant_answers(self) -> dict[str, Array]:
        """Return, for each main metric, the (L,) label set that best suits the training rows."""
        check_is_fitted(self)
        return constant_answers(self._training_sets, self.label_frequencies_)

    @property
    def _training_sets(self) -> Matrix:
        if sparse.issparse(self._packed_sets_):
            return self._packed_sets_.astype(np.int8)
        unpacked = np.unpackbits(self._packed_sets_, axis=1, count=len(self.label_names_))
        return unpacked.view(np.int8)

    @property
    def _labels(self) -> tuple[Any, ...]:
        return tuple(self.label_names_)

    def _held_out(
        self,
        potentials_of: Callable[[Array], Potentials],
        n_rows: int,
        weights: Array | None = None,
        most: int | None = None,
    ) -> Reference:
        """Return the potentials of a sample of the training rows; none that weighs 0 is in it."""
        weights = np.ones(n_rows) if weights is None else weights
        rows = np.flatnonzero(weights)
        if len(rows) > (most := most or REFERENCE_ROWS):
            rows = np.sort(np.random.default_rng(self.seed_).permutation(rows)[:most])
        return Reference(potentials_of(rows), weights[rows], rows)

    def _features(self, X: Matrix, check_values: bool = True) -> Matrix:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        refuse_lazy(X=X)
        X = read_features(self, X, False, self._takes_features_as_given)
        if check_values:
            check_finite(self, X, self._takes_features_as_given)
        return X

    def _hashes_beside_training(self, X: Matrix, Y: Any) -> list[tuple[HashSample, Array]] | None:
        """Pair each kind of hash of the training rows with these rows', if the model has any."""
        X = self._features(X)
        if self._row_hashes_ is None:
            return None
        if self.classes_.shape == (2,) and np.ndim(Y) == 1:
            Y = (np.asarray(Y) == self.classes_[1])[:, None]
        Y = read_labels(Y, allow_missing=True, labels=self._labels)[0]
        check_consistent_length(X, Y)
        packed = _packed(sparse_labels(Y) if self.has_shortlist else dense_labels(Y))
        return list(zip(self._row_hashes_, hash_rows(X, packed), strict=True))

    def _check_and_fit(self, X: Matrix, Y: Any, sample_weight: Any, **more: Any) -> Self:
        """Check the inputs and fit. ``more`` goes to ``_fit`` as it is."""
        refuse_lazy(X=X, y=Y, sample_weight=sample_weight, **more)
        as_engine(self.engine)
        check_decision(self.decision)
        # A fit that fails leaves the previous one whole, and one that succeeds leaves none of it.
        fitted = object.__new__(type(self))
        fitted.__dict__ = {key: value for key, value in vars(self).items() if key[-1] != "_"}
        fitted._fit_afresh(X, Y, sample_weight, **more)
        self.__dict__ = fitted.__dict__
        return self

    def _fit_afresh(self, X: Matrix, Y: Any, sample_weight: Any, **more: Any) -> None:
        X = read_features(self, X, True, self._takes_features_as_given)
        check_finite(self, X, self._takes_features_as_given)
        n_rows = X.shape[0]
        Y, names, self.classes_ = read_targets(self, Y, n_rows, self._learns_from_partial_labels)
        with advising_the_default(Y.shape[1], is_listed := self._wants_shortlist(X, Y)):
            Y = sparse_labels(Y) if is_listed else dense_labels(Y)
        if len(names) > 2 and hasattr(self, "decision_function"):
            self.classes_ = np.arange(len(names))  # scikit-learn indexes it by the margins' signs
        weights = read_weights(sample_weight, n_rows)
        self.label_names_ = np.fromiter(names, object, len(names))
        self.seed_, Y = as_seed(self.random_state), self.with_implied_labels(Y)
        if self.constraints is not None:
            blank = Potentials(LabelGraph.independent(names), np.zeros((1, len(names))))
            check_constraints(blank.given(constraints=self.constraints))
        with advising_the_default(len(names), is_listed):
            reference = self._fit(X, Y, weights, **more)
        if reference is None:
            seen = self._held_out(
                lambda rows: self._potentials(take_rows(X, rows) if len(rows) < n_rows else X),
                n_rows,
                weights,
            )
            reference = Reference(seen.potentials, seen.weights)

        shares = np.ones(n_rows) if weights is None else weights
        totals: Any = shares.sum()
        if Y.min() == UNKNOWN:
            totals = np.maximum(totals - _totals(shares, Y == UNKNOWN), 1e-12 * totals)
        self.label_frequencies_ = (_totals(shares, Y == 1) / totals).clip(max=1)
        packed, used = _packed(Y), slice(None) if weights is None else weights > 0
        self._packed_sets_ = packed[used]
        self._row_hashes_ = tuple(HashSample.of(each[used]) for each in hash_rows(X, packed))
        self.typical_row_ = typical_row(X, weights)
        self._reference_ = reference

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_reference_")


def _packed(Y: Matrix) -> Matrix:
    """Return the labels that are on: eight to a byte, or as sparse booleans."""
    return Y == 1 if sparse.issparse(Y) else np.packbits(Y == 1, axis=1)


def _totals(weights: Array, cells: Matrix) -> Array:
    """Return ``weights @ cells`` without a copy of (n, L) booleans as floats."""
    return weights @ cells if sparse.issparse(cells) else np.einsum("n,nl->l", weights, cells)
