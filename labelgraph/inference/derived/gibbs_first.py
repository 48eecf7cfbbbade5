"""Marginals of weakly coupled tables, such as RAkEL's, with another engine for the other rows."""

from dataclasses import replace

import numpy as np

from labelgraph.inference.backends.table_gibbs import table_marginals
from labelgraph.inference.chunks import run
from labelgraph.inference.engine import Engine
from labelgraph.inference.queries import Answer
from labelgraph.potentials import Potentials


class GibbsFirst(Engine):
    """Gibbs sampling where all its starts meet and it is precise enough; ``fallback`` elsewhere."""

    name = "gibbs"

    def __init__(self, fallback: Engine, n_samples: int, seed: int) -> None:
        self.fallback = fallback
        self.n_samples = n_samples
        self.seed = seed

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        return 8 * (potentials.row_size + 4 * potentials.n_labels)

    def cost(self, potentials: Potentials, query: str) -> float:
        return float(self.n_samples * potentials.n_labels)

    def marginals(self, potentials: Potentials) -> Answer:
        answer = table_marginals(potentials, self.n_samples, self.seed)
        assert answer.error is not None
        if len(rows := np.flatnonzero(~answer.converged)):
            rest = run(self.fallback, "marginals", potentials.take(rows))
            answer.value[rows], answer.converged[rows] = rest
            answer.error[rows] = rest.standard_error(exact=False)
            return replace(answer, exact=rest.exact and len(rows) == potentials.n_rows)
        return answer
