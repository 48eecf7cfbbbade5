"""Training the chain CRF with python-crfsuite, and reading its weights back."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from labelgraph._base.limits import check_limit
from labelgraph.learners.random_fields._chain_crf import ChainProblem
from labelgraph.solvers.crf.objective import CRFWeights

#: The most transitions and feature values that CRFsuite may have to visit in one pass.
MAX_PASS = 10**9
#: The most feature values, which go to CRFsuite one Python object at a time.
MAX_VALUES = 5 * 10**7


class SuiteTrainer:
    """A ``ChainProblem``, with its sequences written out for CRFsuite.

    CRFsuite has one transition table. For untied transitions the position is put into the tags, and
    CRFsuite must learn that a tag belongs at its own position alone. Its marginals then include
    misplaced tags, which is why only its weights are used.
    """

    def __init__(self, problem: ChainProblem, intercept_scale: float = 10.0) -> None:
        import pycrfsuite

        self.problem, vectors = problem, sparse.csr_array(problem.sequences.X)
        #: CRFsuite penalises every weight. A large constant feature leaves intercepts nearly free.
        self.constant = intercept_scale / problem.C**0.5
        n_rows, n_labels = problem.Y.shape
        check_suite_size(n_rows, n_labels, vectors.nnz, problem.tied)
        self.trainer = pycrfsuite.Trainer("lbfgs", verbose=False)
        self.trainer.set_params(
            {
                "c2": 1 / problem.C,
                "feature.minfreq": -1e30,  # or features whose values sum below zero are dropped
                # A weight for "on" needs its twin for "off", even if the two never occur together.
                "feature.possible_states": vectors.nnz < np.prod(vectors.shape),
                "feature.possible_transitions": True,
            }
        )
        features = np.arange(vectors.shape[1] + 1).astype(str)
        names = [np.char.add(f"{label} ", features).astype(object) for label in problem.order]
        logits, Y = problem.sequences.logits[:, problem.order], problem.Y[:, problem.order]
        for row, (first, end) in enumerate(zip(vectors.indptr, vectors.indptr[1:], strict=False)):
            present = np.append(vectors.indices[first:end], -1)
            values = np.outer(logits[row], np.append(vectors.data[first:end], 0.0))
            values[:, -1] = self.constant
            items = [
                dict(zip(own[present], item, strict=True))
                for own, item in zip(names, values.tolist(), strict=True)
            ]
            self.trainer.append(items, list(map(self._tag, problem.order, Y[row])))

    def solve(self, max_iter: int, tol: float) -> tuple[CRFWeights, int]:
        """Return the weights, to CRFsuite's six decimals, and the iterations."""
        import pycrfsuite

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model")
            self.train(str(path), max_iter, tol)
            model = path.read_bytes()  # the tagger reads from it for as long as it is open
        with pycrfsuite.Tagger().open_inmemory(model) as tagger:
            return self._read(tagger.info()), len(self.trainer.logparser.iterations)

    def train(self, path: str, max_iter: int, tol: float) -> None:
        """Run CRFsuite, and leave its model in a file."""
        self.trainer.set_params({"max_iterations": max_iter, "delta": tol})
        # On Windows, C opens a path in the code page, and a user's name is part of this one.
        self.trainer.train(path.encode("mbcs") if sys.platform == "win32" else path)

    def _tag(self, label: int, value: int) -> str:
        return f"{value}" if self.problem.tied else f"{label}={value}"

    def _read(self, model: Any) -> CRFWeights:
        weights = self.problem.unpack(np.zeros(len(self.problem.penalty)))
        for (name, tag), weight in model.state_features.items():
            label, feature = map(int, name.split())
            sign = (tag == self._tag(label, 1)) - (tag == self._tag(label, 0))
            weights.linear[feature, label] += sign * weight
        weights.linear[-1] *= self.constant
        for edge, (first, second) in enumerate(self.problem.template.pairs):
            neither, second_only, first_only, both = (
                model.transitions.get((self._tag(first, a), self._tag(second, b)), 0.0)
                for a, b in np.ndindex(2, 2)
            )
            weights.linear[-1, [first, second]] += first_only - neither, second_only - neither
            weights.pairs[edge] = both - first_only - second_only + neither
        return weights


def check_suite_size(n_rows: int, n_labels: int, n_entries: int, tied: bool) -> None:
    """Refuse a chain that is too large, given the stored entries of its ``shared_vectors``."""
    n_tags, n_values = 2 if tied else 2 * n_labels, (n_entries + n_rows) * n_labels
    work = n_rows * n_labels * n_tags**2 + n_values * n_tags
    job, instead = f"CRFsuite on {n_rows:,} rows and {n_labels:,} labels", 'backend="native"'
    check_limit(job, n_values, "feature values", MAX_VALUES, instead)
    check_limit(job, work, "operations a pass", MAX_PASS, instead)
