"""How good the default model is, from the held-out potentials that it keeps anyway."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Reference
from labelgraph.decisions.constant import RULE_FOR, constant_answers
from labelgraph.decisions.dispatch import decide_sparse
from labelgraph.labels.matrix import sparse_labels
from labelgraph.learners._core.call import Call
from labelgraph.learners._core.learner import Learner
from labelgraph.learners.default._stack import HeldOut
from labelgraph.learners.default._training_rows import TrainingRows
from labelgraph.potentials import UNKNOWN

if TYPE_CHECKING:
    import pandas as pd

#: A gain over the constant answer must be this many standard errors: five metrics get a try, and
#: the meta-learner was fitted to these rows.
CLEAR_GAIN = 3.0
N_RESAMPLES = 100


class Tables(NamedTuple):
    """What ``held_out_scores_`` and ``held_out_label_scores_`` return."""

    by_rule: "pd.DataFrame"
    by_label: "pd.DataFrame"


@dataclass(frozen=True, eq=False)
class HeldOutTruth:
    """What is needed, beside the n reference rows' potentials, to score them."""

    Y: Matrix  #: (n, L)
    weights: Array  #: (n,)
    groups: Array  #: (n,)
    #: (L,): how many training rows have each label.
    support: Array
    #: (3, L): ``label_counts`` of all held-out rows under the reference's ``rare_thresholds``.
    rare_counts: Array | None

    @classmethod
    def of(
        cls,
        Y: Array,
        training: TrainingRows,
        held_out: HeldOut,
        sample: Array,
        rare_sets: tuple[Array, Array] | None,
    ) -> Self:
        """Keep a sample of the held-out rows. ``rare_sets``: some labels, all rows' answers."""
        rows, counts = held_out.rows, None
        # The kept rows' log-odds are weighted by their evidence, not by how much they count.
        weights = training.weights if rows is training.kept else held_out.weights
        if rare_sets is not None:
            labels, sets = rare_sets
            counts = np.full((3, Y.shape[1]), np.nan)
            truth, sets = sparse_labels(Y[:, labels][rows]), sparse_labels(sets)
            counts[:, labels] = label_counts(truth, sets, weights / weights.sum())
        support = np.count_nonzero(Y == 1, axis=0)
        return cls(Y[rows[sample]], weights[sample], held_out.groups[sample], support, counts)

    @cached_property
    def _tables(self) -> dict[str, Tables]:
        return {}

    def tables(self, model: Learner) -> Tables:
        """Return the scores under the model's present settings, which may change after ``fit``."""
        key = repr((model.engine, model.decision, model.constraints))
        if key not in self._tables:
            self._tables[key] = self._score(model, model._reference_)
        return self._tables[key]

    def _score(self, model: Learner, reference: Reference) -> Tables:
        import pandas as pd

        Y, own = sparse_labels(self.Y), str(model.decision)
        weights = self.weights * ((Y == UNKNOWN).sum(axis=1) < Y.shape[1])
        weights /= weights.sum()
        posterior = Call(model, None, None, None).posterior(reference.potentials, None)
        rules: dict[str, Any] = {rule: rule for rule in RULE_FOR.values()} | {own: model.decision}
        sets = {name: decide_sparse(posterior, rule, reference) for name, rule in rules.items()}
        counts = {name: label_counts(Y, each, weights) for name, each in sets.items()}
        if self.rare_counts is not None and not model.constraints:
            rare = self.rare_counts
            counts["f1_macro"] = np.where(np.isnan(rare), counts["f1_macro"], rare)
        scores = {name: _metrics(Y, sets[name], weights, counts[name]) for name in rules}

        on, known = weights @ (Y == 1), 1 - weights @ (Y == UNKNOWN)
        constants = constant_answers(self.Y, _ratio(on, known), self.weights)
        scores["constant"] = {m: _metrics(Y, each, weights)[m] for m, each in constants.items()}
        by_rule = pd.DataFrame(scores, dtype=float).T.rename_axis("decision")
        by_rule.attrs = {
            "rows": Y.shape[0],
            "beats_constant": self._beats(Y, sets, constants, weights, model.seed_),
        }

        hits, predicted, true = counts[own]
        rates = model.label_frequencies_
        columns = {
            "support": self.support,
            "precision": _ratio(hits, predicted),
            "recall": _ratio(hits, true),
            "f1": _f1(counts[own]),
            "best_f1": _f1(counts["f1_macro"]),
            "constant_f1": 2 * rates / (1 + rates),
        }
        labels = pd.Index(model._labels, name="label", tupleize_cols=False)
        by_label = pd.DataFrame(columns, labels)
        by_label.loc[true == 0, ["precision", "recall", "f1"]] = np.nan
        by_label.loc[counts["f1_macro"][2] == 0, "best_f1"] = np.nan
        return Tables(by_rule, by_label)

    def _beats(
        self,
        Y: Matrix,
        sets: dict[str, Matrix],
        constants: dict[str, Array],
        weights: Array,
        seed: int,
    ) -> bool:
        """Whether some rule clearly beats the constant in its metric, by a bootstrap of groups."""
        groups = np.unique(self.groups, return_inverse=True)[1]
        draws = np.random.default_rng(seed).exponential(size=(N_RESAMPLES, groups.max() + 1))
        resampled = np.vstack([weights, draws[:, groups] * weights])
        resampled /= resampled.sum(axis=1, keepdims=True)
        for metric, rule in RULE_FOR.items():
            ours, constant = (
                _metrics(Y, each, resampled)[metric] for each in (sets[rule], constants[metric])
            )
            gains = constant - ours if metric.endswith("loss") else ours - constant
            if gains[0] > CLEAR_GAIN * gains.std() + 1e-9:
                return True
        return False


def label_counts(Y: Matrix, sets: Matrix, weights: Array) -> Array:
    """Return the weight of each label's hits, predictions and true cases, as (3, ..., L).

    Y is sparse. So are the (n, L) ``sets``, unless all rows get one (L,) set.
    """
    true, is_on = Y == 1, sets > 0
    predicted = weights @ is_on if sparse.issparse(sets) else weights.sum(-1)[..., None] * is_on
    predicted = predicted - weights @ (Y == UNKNOWN).multiply(is_on)
    return np.stack([weights @ true.multiply(is_on), predicted.round(14), weights @ true])


def _metrics(
    Y: Matrix, sets: Matrix, weights: Array, counts: Array | None = None
) -> dict[str, Any]:
    """Return the main metrics by the conventions of ``metrics``, for (..., n) weights of sum 1."""
    counts = label_counts(Y, sets, weights) if counts is None else counts
    true, unknown, is_on = Y == 1, Y == UNKNOWN, sets > 0
    n_hits, n_known = true.multiply(is_on).sum(axis=1), Y.shape[1] - unknown.sum(axis=1)
    n_predicted = is_on.sum(axis=-1) - unknown.multiply(is_on).sum(axis=1)
    n_wrong = n_predicted + true.sum(axis=1) - 2 * n_hits
    return {
        "subset_accuracy": weights @ (n_wrong == 0),
        "hamming_loss": weights @ n_wrong / (weights @ n_known),
        "samples_f1": weights @ (1 - _ratio(n_wrong, 2 * n_hits + n_wrong)),
        "micro_f1": np.where(counts.any(axis=(0, -1)), _f1(counts.sum(axis=-1)), 1.0),
        "macro_f1": _f1(counts)[..., unknown.sum(axis=0) < Y.shape[0]].mean(axis=-1),
    }


def _f1(counts: Array) -> Array:
    return _ratio(2 * counts[0], counts[1] + counts[2])


def _ratio(above: Array, below: Array) -> Array:
    return above / np.where(below > 0, below, 1)
