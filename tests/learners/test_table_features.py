import numpy as np
import pandas as pd

from labelgraph.learners.table_features import TableFeatures


def test_numbers_do_not_swamp_a_text():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(50, 4)), columns=list("abcd"))
    table["plot"] = [" ".join(rng.choice(list("klmnopqrst"), 5)) for _ in range(50)]
    variances = TableFeatures(for_distances=True).fit_transform(table).toarray().var(axis=0)
    assert 0 < variances[:4].sum() < variances[4:].sum()
