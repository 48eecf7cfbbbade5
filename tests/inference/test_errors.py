"""The parts of an error or a warning can be read without parsing its message."""

import pickle

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from labelgraph import Engine, EngineError, Implies, InfeasibleError, LabelGraph, Potentials, infer
from labelgraph.inference import Answer

TRIANGLE = Potentials.pairwise(LabelGraph.full(3), np.zeros((3, 3)), [1.0, 1.0, 1.0])


def test_an_impossible_row_is_an_attribute_that_survives_a_worker():
    evidence = np.array([[0, 0, 0], [1, 1, 0], [1, 0, 0]])
    with pytest.raises(InfeasibleError) as caught:
        infer(TRIANGLE, evidence=evidence, constraints=Implies(0, 1)).map()
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.row == 2 and error.reason.startswith("no label set obeys Implies(0, 1)")
    assert str(error) == str(caught.value) == f"In row 2, {error.reason}"


def test_a_refusal_gives_its_reason_alone():
    class Fussy(Engine):
        def objection(self, potentials):
            return "it wants more labels"

    with pytest.raises(EngineError, match="These can") as caught:
        infer(TRIANGLE, Fussy())
    assert (caught.value.row, caught.value.reason) == (None, "it wants more labels.")


def test_a_warning_has_its_rows_and_points_at_the_caller():
    class Restless(Engine):
        def marginals(self, potentials):
            return Answer(np.full((3, 3), 0.5), np.array([False, True, False]))

    with pytest.warns(ConvergenceWarning) as caught:
        infer(TRIANGLE, Restless()).marginals()
    assert caught[0].message.rows.tolist() == [0, 2] and caught[0].filename == __file__
