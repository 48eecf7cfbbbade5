import pandas as pd
import pytest

from labelgraph import BinaryRelevance, LabelGraphClassifier

TEXTS, TAGS = ["a ghost", "a funny trip"] * 10, [["horror"], ["comedy"]] * 10


@pytest.mark.parametrize("form", [list, pd.Series])
def test_texts_are_sent_to_a_model_that_reads_them(form):
    with pytest.raises(ValueError, match=r"holds texts.*TableFeatures"):
        BinaryRelevance().fit(form(TEXTS), TAGS)


def test_one_bare_text_is_refused():
    with pytest.raises(ValueError, match="give a list of texts"):
        LabelGraphClassifier().fit(TEXTS, TAGS).predict("a ghost")
