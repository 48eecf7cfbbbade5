import numpy as np
import pandas as pd

from benchmarks.paper import TITLES, report
from labelgraph.evaluation.models.comparison import Comparison


def test_the_report_marks_significance_shortfalls_and_failures():
    # Published on yeast: BR .635, CC .628, PCC .645 and ML-CRF .629.
    means = {"ML-CRF": 0.618, "BR": 0.611, "CC": 0.602, "PCC": np.nan, "RAkEL": 0.7}
    rows = [
        {"dataset": "yeast", "model": model, "fold": fold, "n_train": 9, "n_test": 1}
        | {"fit_time": 1.0, "predict_time": 1.0, "warnings": "", "error": "Boom" * (model == "PCC")}
        | dict.fromkeys(TITLES, mean + noise * (model == "BR"))
        for model, mean in means.items()
        for fold, noise in enumerate([-0.1, 0.1])
    ]
    blocks = list(report(Comparison(pd.DataFrame(rows), "ML-CRF")))
    assert blocks[1].splitlines()[4:] == [
        "| ML-CRF | 0.618 / 0.629 † |",
        "| BR | 0.611 / 0.635 |",
        "| CC | 0.602 (−) / 0.628 † |",
        "| PCC | failed / 0.645 † |",
        "| RAkEL | 0.700 (+) |",
    ]
    assert "- CC on yeast, Micro-F1: 0.6020 / 0.628" in blocks[-2]
    assert "| yeast | PCC | 2 | Boom |" in blocks[-1]
