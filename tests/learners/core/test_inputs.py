import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from labelgraph import BinaryRelevance, LabelGraphClassifier, MLkNN

TEXTS, TAGS = ["a ghost", "a funny trip"] * 10, [["horror"], ["comedy"]] * 10


@pytest.mark.parametrize("form", [list, pd.Series])
def test_texts_are_sent_to_a_model_that_reads_them(form):
    with pytest.raises(ValueError, match=r"holds texts.*TableFeatures"):
        BinaryRelevance().fit(form(TEXTS), TAGS)


def test_one_bare_text_is_refused():
    with pytest.raises(ValueError, match="give a list of texts"):
        LabelGraphClassifier().fit(TEXTS, TAGS).predict("a ghost")


RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(60, 3))
FULL = pd.DataFrame((FEATURES > 0.4) * 1.0, columns=["a", "b", "c"])
PIVOTED = FULL.where(FULL == 1)


@pytest.mark.parametrize("model", [BinaryRelevance(), LabelGraphClassifier(), MLkNN()])
@pytest.mark.parametrize(
    "Y",
    [
        PIVOTED,
        PIVOTED[["a"]],
        PIVOTED.to_numpy(),
        PIVOTED.astype("Int8"),
        PIVOTED.astype("boolean"),
        PIVOTED.astype(pd.SparseDtype(float)),
        sparse.csr_array(PIVOTED.to_numpy()),
        np.where(FULL, True, None).tolist(),
        np.where(FULL, "1", "").tolist(),
    ],
)
def test_labels_of_ones_and_nan_are_refused(model, Y):
    with pytest.raises(ValueError, match=r"only 1 and NaN.*Y\.fillna\(0\)"):
        model.fit(FEATURES, Y)


def test_one_column_of_ones_and_nan_is_named_and_the_advice_works():
    Y = FULL.assign(b=PIVOTED["b"])
    Y.iloc[::10, 0] = np.nan
    with pytest.raises(ValueError, match=r"Column 'b' of Y .* Y\.fillna\(\{'b': 0\}\)"):
        BinaryRelevance().fit(FEATURES, Y)
    assert BinaryRelevance().fit(FEATURES, Y.fillna({"b": 0})).score(FEATURES, FULL) > 0.8


def test_a_label_that_is_always_on_may_be_missing_like_the_others():
    Y = FULL.assign(root=1.0)
    some_cells, most_rows = Y.mask(RNG.random(Y.shape) < 0.3), Y.iloc[::3].reindex(Y.index)
    for partial in some_cells, most_rows:
        assert BinaryRelevance().fit(FEATURES, partial).predict(FEATURES)[:, 3].all()


def test_ones_and_nan_are_fine_as_evidence_and_as_truth():
    model = BinaryRelevance().fit(FEATURES, FULL)
    assert (model.predict(FEATURES, evidence=PIVOTED) >= FULL).all(axis=None)
    assert model.score(FEATURES, PIVOTED) == (model.predict(FEATURES) >= FULL).all(axis=1).mean()


def test_rows_of_strings_fit_and_score_as_the_numbers_do():
    spelled = FULL.astype(int).astype(str).to_numpy().tolist()
    model = BinaryRelevance().fit(FEATURES, spelled)
    expected = BinaryRelevance().fit(FEATURES, FULL).score(FEATURES, FULL)
    assert model.label_names_.tolist() == [0, 1, 2] and model.score(FEATURES, spelled) == expected
