import numpy as np
import pytest

from labelgraph.decisions.constant import RULE_FOR
from labelgraph.evaluation.metrics import SET_METRICS
from labelgraph.evaluation.metrics.constant import constant_scores
from labelgraph.labels.matrix import as_sparse_labels


@pytest.mark.parametrize("answer", [[0, 0, 0, 0], [1, 0, 1, 1], [0, 1, 0, 0]])
def test_counts_give_what_the_metrics_give_on_the_repeated_answer(answer):
    Y = np.random.default_rng(0).choice([0, 0, 1, np.nan], (30, 4))
    Y[0], Y[:, 3] = np.nan, np.nan
    truth = as_sparse_labels(Y, allow_missing=True)[0]
    expected = {name: SET_METRICS[name](Y, np.tile(answer, (30, 1))) for name in RULE_FOR}
    found = constant_scores(truth, dict.fromkeys(RULE_FOR, np.array(answer, np.int8)))
    assert found == pytest.approx(expected)
