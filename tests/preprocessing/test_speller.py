import pytest

from labelgraph.preprocessing.ngrams import Vocabulary
from labelgraph.preprocessing.speller import Speller

TEXTS = [
    "melt the chocolate in a saucepan",
    "toast the sourdough for room12345",
    "шоколадное тесто и चॉकलेट बनाना",
]


@pytest.fixture(scope="module")
def speller():
    vocabulary = Vocabulary.fit(TEXTS, 1, characters=True)
    names = Vocabulary.fit(["marmalade"], 1)
    return Speller.fit(TEXTS, vocabulary, vocabulary(TEXTS), names)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Choclate!", "chocolate!"),
        ("chocolat", "chocolate"),
        ("chocoltae", "chocolate"),
        ("choccolate", "chocolate"),
        ("chocolatex", "chocolate"),
        ("chocokate", "chocolate"),
        ("шоколданое", "шоколадное"),
        ("चॉकलटे", "चॉकलेट"),
        ("marmelade", "marmalade"),
        ("meltthechocolate, xyzzysourdough", "melt the chocolate, xyzzy sourdough"),
        ("\ud800\0 sour\u200ddogh 足球", "\ud800\0 sourdough 足球"),
    ],
)
def test_errors_are_mended_in_any_batch(speller, written, meant):
    assert speller([written]).tolist() == [meant]
    assert speller(["", "toa", written, "st"]).tolist() == ["", "toa", meant, "st"]


def test_known_words_new_words_and_codes_stay(speller):
    texts = [*TEXTS, "Roast", "room12346", "Quickly", "x" * 10_000]
    assert speller(texts).tolist() == texts
