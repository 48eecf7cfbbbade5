import itertools
import unicodedata
from collections import Counter

import numpy as np
import pytest

from labelgraph.preprocessing import ngrams
from labelgraph.preprocessing.ngrams import PAIRS, WORDS, Vocabulary
from labelgraph.preprocessing.spelling import words_of_name
from labelgraph.preprocessing.text_weights import TextWeights

TEXTS = ["the cat sat on the mat", "", "a cat , a hat !", "mat cat the cat", "x"]


def spelled_out(text):
    words = text.split()
    found = [(word,) for word in words] + list(itertools.pairwise(words))
    padded = [f" {word} " for word in words]
    found += [w[i : i + n] for w in padded for n in range(2, 6) for i in range(len(w) - n + 1)]
    return Counter(found)


def counted(text, characters=True):
    vocabulary = Vocabulary.fit([text], 1, characters)
    return dict(zip(vocabulary.hashes.tolist(), vocabulary([text]).toarray()[0], strict=True))


@pytest.mark.parametrize("least", [1, 2])
@pytest.mark.parametrize("batch", [7, 1000])
def test_counts_are_those_of_the_spelled_n_grams(least, batch, monkeypatch):
    monkeypatch.setattr(ngrams, "_BATCH_CHARACTERS", batch)
    rows = list(map(spelled_out, TEXTS))
    columns = [[row[gram] for row in rows] for gram in set().union(*rows)]
    expected = [column for column in columns if np.count_nonzero(column) >= least]
    counts, unknown = Vocabulary.fit(TEXTS, least, characters=True).count(TEXTS)
    assert sorted(counts.toarray().T.tolist()) == sorted(expected)
    assert (counts.sum(axis=1) + unknown.sum(axis=1)).tolist() == [row.total() for row in rows]


def test_hashes_are_the_ones_that_saved_models_hold():
    def word_hash(word):
        state = 0xCBF29CE484222325
        for character in word:
            state = (state ^ ord(character)) * 0x100000001B3 % 2**64
        return (state ^ state >> 29) * 0x9E3779B97F4A7C15 % 2**64 >> 34

    for word in "iron", "猫", "😀":
        assert Vocabulary.fit([word], 1).hashes.tolist() == [word_hash(word)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Straße ΟΔΟΣ İzmir", "STRASSE οδοσ izmir"),
        ("Café Việt 한국어", unicodedata.normalize("NFD", "café việt 한국어")),
        ("ｆｕｌｌ ﬁn ｶﾞ", "full fin ガ"),
        ("cast_iron  well-done\n", "cast iron\u00a0well done"),
        ("❤\ufe0f co\u00adop", "❤ coop"),
    ],
)
def test_spellings_of_one_text_count_alike(one, other):
    assert counted(one) == counted(other)


@pytest.mark.parametrize(
    ("text", "n_words"),
    [
        ("हिन्दी किताब", 2),
        ("我爱猫", 3),
        ("กินข้าว", 5),
        ("ok👍🎉", 3),
        ("a\0b \ud800", 3),
        ("\u0301", 0),
    ],
)
def test_marks_stay_in_their_words_and_unspaced_scripts_are_split(text, n_words):
    vocabulary = Vocabulary.fit([text], 1)
    assert (vocabulary.kinds == WORDS).sum() == n_words


def test_accents_tell_words_apart_but_not_character_n_grams():
    differing = counted("résumé").keys() ^ counted("resume").keys()
    assert [value >> 30 for value in differing] == [WORDS, WORDS]


def test_each_column_of_a_text_belongs_to_a_word_or_to_two_in_a_row():
    vocabulary, words = Vocabulary.fit(TEXTS, 1, characters=True), TEXTS[0].split()
    pairs = list(map(" ".join, itertools.pairwise(words)))
    parts = vocabulary(words).sum(axis=0) + vocabulary(pairs).sum(axis=0) * (
        vocabulary.kinds == PAIRS
    )
    assert (parts == vocabulary(TEXTS[:1]).toarray()[0]).all()


def test_a_long_text_keeps_all_its_words_and_a_bounded_number_of_characters():
    text = " ".join(f"w{number}" for number in range(5000))
    kinds = Vocabulary.fit([text], 1, characters=True).kinds
    assert (kinds == WORDS).sum() >= 4999
    assert (kinds > PAIRS).sum() <= 4 * ngrams.MAX_CHARACTERS


def test_a_full_vocabulary_keeps_the_commonest(monkeypatch):
    monkeypatch.setattr(ngrams, "MAX_NGRAMS", 1)
    assert Vocabulary.fit(TEXTS, 1)(["cat"]).toarray().tolist() == [[1]]


def test_unknown_n_grams_count_towards_a_rows_length():
    weights, rows = TextWeights.fit(np.array(TEXTS, object))
    np.testing.assert_allclose((rows**2).sum(axis=1), [1, 0, 1, 1, 1], atol=1e-5)
    squares = (weights(["cat", "cat qqq zzz", "qqat !", "!"]) ** 2).sum(axis=1)
    assert squares[0] > 2 * squares[1] > squares[2] == 0 < squares[3]


def test_names_are_split_into_words():
    names = "cast-iron", "castIron", "cast_iron", "CAST IRON", "Cast & Iron", "cast/iron"
    assert {" ".join(words_of_name(name)).lower() for name in names} == {"cast iron"}
    assert words_of_name("URLs") == ["URLs"]
