"""A CRF over the labels as the last layer of a network."""

from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from sklearn.utils import check_scalar

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.inference import Engine, InfeasibleError, Posterior, infer
from labelgraph.inference.couplings import Couplings, edge_measure, edge_weights, measure_couplings
from labelgraph.inference.derived.feasibility import check_constraints, conflict_in_row
from labelgraph.nn.autograd import RowLosses
from labelgraph.nn.checkpoints import difference, encoded, structure_of
from labelgraph.nn.tensors import (
    all_finite,
    as_array,
    as_tensor,
    read_logits,
    read_parameters,
    read_targets,
    row_index,
)
from labelgraph.potentials import Count, Potentials, Table
from labelgraph.potentials.constraints import constraint_factors, implication
from labelgraph.solvers.crf.base_scores import base_scores
from labelgraph.solvers.crf.batches import (
    BatchLikelihood,
    BatchPseudoLikelihood,
    TooExpensive,
    shared_potentials,
)
from labelgraph.solvers.crf.template import blank_potentials

if TYPE_CHECKING:
    import pandas as pd

#: The most rows that ``base_logits`` fits.
_BASE_ROWS = 2000


class CRFLayer(torch.nn.Module):
    """The likelihood of a label graph, in place of one sigmoid for each label.

    A label set y has the score Σ logit_j·y_j + Σ weight_jk·y_j·y_k, and among the sets that obey
    the constraints its probability is proportional to e**score. The weights start at zero, so
    without constraints the layer starts as ``BCEWithLogitsLoss``, summed over the labels.

    Inference runs on the CPU in float64, whatever the device and the precision of the tensors.

    Parameters
    ----------
    graph : LabelGraph or networkx graph
        Its labels are the columns of the logits. Each edge has a weight, whatever its direction,
        and each clique of three or more labels a table of scores.
    constraints : list of Implies, Excludes, AtLeast, AtMost or ExactlyOne, optional
        Every target must obey them, and every prediction does.
    n_sizes : int, default=0
        Learn a score for sets of 0, 1, ..., ``n_sizes - 1`` labels. Larger sets share the last.
    objective : {"likelihood", "pseudolikelihood"}, default="likelihood"
        The exact likelihood is refused if it would take over 10 ms per row. The pseudo-likelihood
        predicts each label from the row's other true labels, and so needs those to be known.
        Labels that constraints tie together are predicted together.

    Attributes
    ----------
    graph_ : LabelGraph
        The graph, undirected.
    pair_weights : Parameter of shape (E,), or None without edges
        In the order of ``graph_.edges``.
    clique_scores : Parameter, or None without cliques
        The cliques' tables, one after another, each ordered as in ``Potentials.tables``.
    size_scores : Parameter of shape (n_sizes,), or None

    References
    ----------
    Lafferty, McCallum and Pereira (2001), Conditional random fields. Deng et al. (2014),
    Large-scale object classification using label relation graphs.

    Examples
    --------
    >>> from labelgraph import Implies, LabelGraph
    >>> layer = CRFLayer(LabelGraph.chain(["cat", "animal"]), [Implies("cat", "animal")])
    >>> logits = torch.zeros(2, 2, requires_grad=True)
    >>> losses = layer(logits, torch.tensor([[1, 1], [torch.nan, 1]]))
    >>> (-losses).exp().detach()  # one of the three allowed sets, and two of them
    tensor([0.3333, 0.6667])
    >>> losses.mean().backward()
    >>> layer.posterior(torch.tensor([[2.0, -1.0]])).map()
    array([[1, 1]], dtype=int8)
    """

    def __init__(
        self,
        graph: Any,
        constraints: Any = None,
        *,
        n_sizes: int = 0,
        objective: str = "likelihood",
    ) -> None:
        super().__init__()
        self.graph, self.constraints, self.objective = graph, constraints, objective
        self.n_sizes = int(check_scalar(n_sizes, "n_sizes", Integral, min_val=0))
        self.graph_ = _undirected(graph)
        self._template = blank_potentials(self.graph_, n_sizes=self.n_sizes)
        self._constraints = constraint_factors(self.graph_, constraints)
        check_constraints(self._template.with_terms(*self._constraints))
        self._loss = _batch_loss(self._template, self._constraints, objective)
        n_edges, n_entries = len(self._template.pairs), self._template.n_entries
        sizes = {
            "pair_weights": n_edges,
            "clique_scores": n_entries - self.n_sizes,
            "size_scores": self.n_sizes,
        }
        self._learned_names = [name for name, size in sizes.items() if size]
        for name, size in sizes.items():
            self.register_parameter(name, torch.nn.Parameter(torch.zeros(size)) if size else None)

    def forward(self, logits: torch.Tensor, Y: Any) -> torch.Tensor:
        """Return each row's negative log-likelihood, or negative log-pseudo-likelihood.

        Parameters
        ----------
        logits : tensor of shape (..., L)
            The network's output, with no sigmoid.
        Y : tensor or array of the same shape
            0, 1, or NaN for a label that is unknown, which is summed over. For logits of shape
            (n, L), also a DataFrame, a sparse matrix or lists of names.

        Returns
        -------
        tensor of shape (...)
            On the device and in the dtype of the logits. Under autocast, half precision gives
            float32, as with torch's own losses.
        """
        if torch.compiler.is_compiling():  # the engines are compiled already, and not by torch
            return torch.compiler.disable(self._losses)(logits, Y)
        if torch.jit.is_tracing():  # a trace would hold this batch's losses as constants
            raise RuntimeError("CRFLayer cannot be traced. Trace the network without it.")
        return self._losses(logits, Y)

    def base_logits(self, Y: Any) -> torch.Tensor:
        """Return the (L,) logits that fit the training targets best, as a start for the last bias.

        With them the layer gives each label about its frequency. Under constraints the log-odds of
        the frequencies do not, and in a large taxonomy a network that starts from those, or from
        zero, learns less. Y is of shape (n, L), in any form that ``forward`` takes; up to 2,000 of
        its rows are used.

        Examples
        --------
        >>> from labelgraph import Implies, LabelGraph
        >>> layer = CRFLayer(LabelGraph.independent(["cat", "animal"]), Implies("cat", "animal"))
        >>> logits = layer.base_logits([["cat", "animal"], ["animal"], [], [], []] * 100)
        >>> layer.posterior(logits).marginals().round(2)
        array([[0.2, 0.4]])
        """
        shape = Y.shape[0] if hasattr(Y, "shape") else len(Y), self.graph_.n_labels
        sets, shared = read_targets(Y, shape, self.graph_), read_parameters(self._learned())
        rows = np.sort(np.random.default_rng(0).permutation(len(sets))[:_BASE_ROWS])
        sample, zeros = sets[rows], torch.zeros(shape[1])
        if (is_broken := np.isinf(self._loss(np.zeros(sample.shape), shared, sample)[0])).any():
            raise _impossible_target(self.potentials(zeros), sets, int(rows[is_broken][0]), shape)
        return as_tensor(base_scores(self._loss, shared, sample), zeros.dtype, zeros.device)

    def potentials(self, logits: torch.Tensor) -> Potentials:
        """Return the potentials of logits of shape (..., L), with the layer's constraints.

        Leading dimensions are flattened into rows, as by ``logits.reshape(-1, L)``.
        """
        unary, shared = read_logits(logits, self.graph_), read_parameters(self._learned())
        return shared_potentials(self._template, unary, shared).with_terms(*self._constraints)

    def posterior(
        self,
        logits: torch.Tensor,
        engine: str | Engine = "auto",
        evidence: Any = None,
        constraints: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> Posterior:
        """Return the distribution over label sets, which answers in NumPy arrays.

        Its rows are those of :meth:`potentials`. The other parameters are those of ``infer``;
        ``constraints`` hold beside the layer's own.
        """
        potentials = self.potentials(logits)
        if isinstance(evidence, torch.Tensor):
            evidence = as_array(evidence)
        if isinstance(evidence, np.ndarray) and evidence.shape == logits.shape:
            evidence = evidence.reshape(potentials.unary.shape)
        return infer(potentials, engine, evidence, constraints, random_state, n_jobs)

    def couplings(
        self, logits: torch.Tensor | None = None, *, edges_only: bool = True
    ) -> "pd.DataFrame":
        """Return the edges, strongest first, in the table that a model's ``couplings`` gives.

        Give the ``logits`` of the training rows to have every column. Without them, ``weight`` is
        the edge's parameter, or beside cliques the pair's log odds ratio at logits of zero, and
        ``residual`` and ``standard_error`` are NaN.
        """
        edges = self.graph_.edge_index
        if logits is None:
            whole = self.potentials(torch.zeros(self.graph_.n_labels))
            own = replace(whole, terms=tuple(t for t in whole.terms if isinstance(t, Table)))
            weights, unknown = edge_weights(edges, own), np.full(len(edges), np.nan)
            found = Couplings(edges, weights, unknown, unknown, np.nan, edge_measure(own))
        else:
            potentials = self.potentials(logits)
            found = measure_couplings(self.graph_, potentials, np.ones(potentials.n_rows))
        return found.take(slice(len(edges) if edges_only else None)).table(self.graph_.labels)

    def reset_parameters(self) -> None:
        """Set the couplings back to zero."""
        for parameter in self.parameters():
            torch.nn.init.zeros_(parameter)

    def extra_repr(self) -> str:
        parts = [repr(self.graph_), f"objective={self.objective!r}"]
        counts = {"constraints": len(self._constraints), "n_sizes": self.n_sizes}
        return ", ".join(parts + [f"{name}={count}" for name, count in counts.items() if count])

    def get_extra_state(self) -> torch.Tensor:
        """Return the record by which ``load_state_dict`` tells a checkpoint of another graph."""
        return torch.frombuffer(bytearray(self._record), dtype=torch.uint8).float()

    def set_extra_state(self, state: torch.Tensor) -> None:
        """Do nothing: the record was checked before any parameter was overwritten."""

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if (record := state_dict.get(f"{prefix}_extra_state")) is not None and (
            reason := difference(record, structure_of(self._template, self._constraints))
        ):
            raise RuntimeError(
                f"The state_dict is of another CRFLayer: {reason}. Build the layer with the graph "
                "and the constraints that it was trained with."
            )
        super()._load_from_state_dict(state_dict, prefix, *rest)

    @cached_property
    def _record(self) -> bytes:
        return encoded(structure_of(self._template, self._constraints))

    def _losses(self, logits: torch.Tensor, Y: Any) -> torch.Tensor:
        unary, learned = read_logits(logits, self.graph_), self._learned()
        sets = read_targets(Y, logits.shape, self.graph_)
        losses, gradients = self._loss(unary, read_parameters(learned), sets)
        if not all_finite(losses):
            row = int(np.isfinite(losses).argmin())
            raise _impossible_target(self.potentials(logits), sets, row, logits.shape)
        if logits.element_size() < 4 and torch.is_autocast_enabled(logits.device.type):
            logits = logits.float()
        return RowLosses.apply(np.maximum(losses, 0.0), gradients, logits, *learned)

    def _learned(self) -> list[torch.Tensor]:
        return [getattr(self, name) for name in self._learned_names]


def _undirected(graph: Any) -> LabelGraph:
    if hasattr(graph, "is_directed"):
        graph = LabelGraph.from_networkx(graph)
    if not isinstance(graph, LabelGraph):
        raise TypeError(
            "graph must be a LabelGraph or a networkx graph, such as LabelGraph.chow_liu(Y) or "
            f"LabelGraph.independent(labels); got {graph!r}."
        )
    return LabelGraph.from_index(graph.labels, graph.edge_index) if graph.directed else graph


def _batch_loss(
    template: Potentials, constraints: tuple[Count, ...], objective: str
) -> BatchLikelihood | BatchPseudoLikelihood:
    """Return the loss; or refuse it, with advice that is known to work."""
    if objective not in ("likelihood", "pseudolikelihood"):
        raise ValueError(
            f'objective must be "likelihood" or "pseudolikelihood"; got {objective!r}.'
        )
    refusal = ""
    if objective == "likelihood":
        try:
            return BatchLikelihood(template, constraints)
        except TooExpensive as reason:
            refusal = f"The exact likelihood is too expensive on {template.graph!r}: {reason}."
    sparser = "a sparser graph, such as LabelGraph.bounded_treewidth(Y)"
    try:
        pseudo = BatchPseudoLikelihood(template, constraints)
    except TooExpensive as reason:
        refusal = refusal or f"Summing over the constrained labels is too expensive: {reason}."
        advice = (
            "For a taxonomy this entangled, train with sigmoids and lower each label's "
            "probability to the least of its ancestors'"
            if all(map(implication, constraints))
            else "Give the widest constraints to layer.posterior(logits, constraints=...) instead "
            "of the layer"
        )
        raise ValueError(
            f"{refusal} The pseudo-likelihood cannot avoid that under these constraints: it must "
            "sum over all the labels that they tie together, or it would learn nothing about a "
            f"label that cannot change alone. {advice}"
            + (f", or use {sparser}." if len(template.pairs) else ".")
        ) from None
    if refusal:
        raise ValueError(f'{refusal} Use objective="pseudolikelihood", or {sparser}.')
    return pseudo


def _impossible_target(
    potentials: Potentials, sets: Array, row: int, shape: tuple[int, ...]
) -> ValueError:
    """Return the error for a row whose loss is not finite."""
    where = f"In row {row_index(row, shape)},"
    if not (names := conflict_in_row(potentials, sets[row])):
        return ValueError(f"{where} the logits are so large that the loss overflows.")
    reason = f"Y breaks {' and '.join(names)}. Correct the row, or leave out the constraint."
    error = InfeasibleError(f"{where} {reason}", reason=reason)
    error.row = row
    return error
