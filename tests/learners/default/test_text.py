from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from labelgraph import LabelGraphClassifier, load, read_dataset, save
from labelgraph.cli import main
from labelgraph.learners._stacking.base_learner import Holdout
from labelgraph.learners.default._meta_learner import _telling_entries
from labelgraph.learners.default._text_learners import _folds

TOPICS = ["cast iron", "sourdough", "chocolate", "pressure cooker", "marinade", "baking soda"]
NAMES = ["cast-iron", "Sourdough", "chocolate", "pressureCooker", "marinade", "baking_soda"]
FILLERS = [
    "how",
    "should",
    "my",
    "kitchen",
    "handle",
    "this",
    "today",
    "without",
    "any",
    "trouble",
    "please",
    "help",
    "quickly",
]


def tagged(n_rows, topics=TOPICS, fillers=FILLERS, space=" ", seed=0):
    generator = np.random.default_rng(seed)
    Y = (generator.random((n_rows, len(topics))) < 0.25).astype(int)
    rows = [[*np.array(topics)[y > 0], *generator.choice(fillers, 5)] for y in Y]
    return [space.join(generator.permutation(row)) for row in rows], Y


@pytest.fixture(scope="module")
def fitted():
    """Some texts are repeated, and the last label's one example does not name it."""
    texts, Y = tagged(200)
    texts, Y = texts + texts[:40], np.c_[np.r_[Y, Y[:40]], np.arange(240) == 50]
    frame = pd.DataFrame(Y, columns=[*NAMES, "Dutch Oven & Lids"])
    return LabelGraphClassifier().fit(texts, frame), texts, Y


def test_typing_errors_and_joined_words(fitted):
    asked = ["how should castiron handle this", "helpmysourdoughtoday", "my CHOCLATE please"]
    assert (fitted[0].predict(asked)[:, :3] == np.eye(3)).all()
    assert fitted[0].predict_labels(["my pressure_cooker"]) == [["pressureCooker"]]


def test_a_name_finds_its_label_before_any_example_does(fitted):
    named, other = fitted[0].predict_proba(["help my dutch oven lids", "help my kitchen"])[:, -1]
    assert named > 10 * other


def test_meaningless_names_change_nothing():
    texts, Y = tagged(60)
    named = pd.DataFrame(Y, columns=["how", "x1", "this", "tag_b", "", "7"])
    one, other = (LabelGraphClassifier().fit(texts, each) for each in (named, Y))
    assert (one.predict_proba(texts) == other.predict_proba(texts)).all()


@pytest.mark.parametrize(
    ("topics", "fillers"),
    [
        (["ฟุตบอล", "อาหาร", "การเมือง"], ["วันนี้", "ฉัน", "ชอบ", "มาก", "ข่าว", "เรื่อง", "ไป"]),
        (["足球", "美食", "政治"], ["今天", "我们", "喜欢", "新闻", "美国", "地球", "不足"]),
    ],
)
def test_scripts_without_spaces(topics, fillers):
    texts, Y = tagged(200, topics, fillers, space="")
    assert LabelGraphClassifier().fit(texts[:120], Y[:120]).score(texts[120:], Y[120:]) > 0.95


def test_an_empty_or_unknown_text_gets_the_base_rates(fitted):
    model, _, Y = fitted
    found = model.predict_proba(["", " ", None, "zzxq chjj", "Привет, мир!"])
    np.testing.assert_allclose(found, np.tile(Y[:200].mean(axis=0), (5, 1)), atol=0.005)


def test_many_empty_texts_in_training_keep_their_own_rates():
    texts, Y = tagged(100)
    model = LabelGraphClassifier().fit(texts + [""] * 100, np.r_[Y, [[1, 0, 0, 0, 0, 0]] * 100])
    assert model.predict_proba([""])[0, 0] > 0.8


def test_a_text_alone_gets_what_it_gets_in_a_batch(fitted):
    model, texts, _ = fitted
    asked = [*texts[:6], texts[0] + " help", *tagged(8, seed=1)[0], ""]
    assert model.relative_meta_learner_ is not None
    alone = np.vstack([model.predict_proba([text]) for text in asked])
    np.testing.assert_allclose(alone, model.predict_proba(pd.Series(asked)), atol=1e-6)


def test_the_short_way_to_the_likeliest_sets_agrees_with_the_posterior(fitted):
    model = fitted[0]
    asked = [text[::2] + text[:20] for text in tagged(200, seed=2)[0]]
    bonus = model.set_bonus_
    assert bonus is not None
    model.set_bonus_ = bonus._replace(bonus=np.random.default_rng(0).normal(0, 4, len(bonus.sets)))
    short, long = model.predict(asked), model.posterior(asked).map()
    model.set_bonus_ = bonus
    assert (short == long).all()
    assert (short != model.predict(asked)).any()


def test_each_column_keeps_its_own_weight():
    (titles, Y), generator = tagged(400, TOPICS[:2], FILLERS[:3]), np.random.default_rng(1)
    noise = [*TOPICS, *(f"word{number}" for number in range(300))]
    bodies = [" ".join(row) for row in generator.choice(noise, (400, 60))]
    kinds, sizes = generator.choice(list("abcd"), 400), generator.normal(size=400)
    X = pd.DataFrame({"title": titles, "body": bodies, "kind": kinds, "size": sizes})
    Y = np.c_[Y, kinds == "a", sizes > 0.5]
    predicted = LabelGraphClassifier().fit(X[:250], Y[:250]).predict(X[250:])
    assert (predicted == Y[250:]).mean(axis=0).min() > 0.95


def test_a_word_may_mean_another_label_in_another_category():
    (texts, Y), is_web = tagged(400, TOPICS[:2]), np.arange(400) % 2
    X = pd.DataFrame({"text": texts, "channel": np.where(is_web, "web", "app")})
    Y = np.c_[Y[:, 0] ^ is_web, np.where(is_web, *Y.T)]
    predicted = LabelGraphClassifier().fit(X[:300], Y[:300]).predict(X[300:])
    assert (predicted == Y[300:]).mean(axis=0).min() > 0.95


def test_a_list_of_texts_may_hold_missing_values_and_numbers(fitted):
    model, texts, Y = fitted
    odd, spelled = [np.nan, 12, pd.NA, "sourdough"], ["", "12", "", "sourdough"]
    expected = model.predict_proba(spelled)
    np.testing.assert_allclose(model.predict_proba(odd), expected)
    np.testing.assert_allclose(np.vstack([model.predict_proba([x]) for x in odd]), expected)
    assert model.predict([]).shape == (0, Y.shape[1])
    with pytest.raises(ValueError, match="X has 2 columns, but the model was fitted on 1"):
        model.predict([["cast", "iron"]])
    one, other = (LabelGraphClassifier().fit(x + texts[4:30], Y[:30]) for x in (odd, spelled))
    np.testing.assert_allclose(one.predict_proba(spelled), other.predict_proba(spelled))


def test_the_search_for_relatives_misses_none(fitted, monkeypatch):
    monkeypatch.setattr("labelgraph.learners.default._relatives._CACHED_VALUES", 1)
    nearness = fitted[0].relative_meta_learner_.nearness
    asked = np.array([*fitted[1][::4], *tagged(40, seed=1)[0]], object)
    distances = cdist(nearness.sketch(asked)[:, nearness.dimensions], nearness.vectors)
    expected = np.interp(distances.min(axis=1), nearness.distances, nearness.shares)
    assert expected.min() == 0 < expected.max()
    np.testing.assert_allclose(nearness(asked)[0], expected, atol=1e-5)


@pytest.mark.parametrize("texts", [["one"], ["", ""], ["a b", "a b"], ["", "only here", None]])
def test_hardly_any_text(texts):
    Y = np.array([[1, 0], [0, 1], [1, 1]])[: len(texts)]
    assert np.isfinite(LabelGraphClassifier().fit(texts, Y).predict_proba(["a", ""])).all()


def test_sampled_entries_weigh_as_much_as_all():
    generator = np.random.default_rng(1)
    guesses, weights = generator.random((3000, 400)) ** 30, generator.uniform(0.5, 1.5, 3000)
    Y = (generator.random(guesses.shape) < guesses).astype(np.int8)
    rows, found = _telling_entries(guesses, Y, weights)
    assert len(rows) < 1000
    for values in Y, guesses, np.ones(Y.shape):
        sampled = (np.take_along_axis(values, rows, 0) * found).sum()
        assert sampled == pytest.approx(weights @ values.sum(axis=1), rel=0.01)


def readable(path, words):
    with ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist())).lower()
    codings = "utf-8", "utf-16-le", "utf-32-le"
    return [word for word in words if any(word.encode(coding) in content for coding in codings)]


def test_a_saved_model_holds_no_readable_text(fitted, tmp_path):
    model, texts, _ = fitted
    save(model, tmp_path / "texts.lg")
    assert readable(tmp_path / "texts.lg", ["kitchen", "trouble", "sourdough"]) == ["sourdough"]
    assert (load(tmp_path / "texts.lg").predict_proba(texts) == model.predict_proba(texts)).all()


def test_nor_do_short_texts_that_were_taken_for_categories(tmp_path, capsys):
    texts, Y = tagged(60)
    notes = np.where(Y[:, 0], "Diabetic", "Migraine").astype(object)
    notes[7], path = "Pseudonym", tmp_path / "rows.csv"
    table = pd.DataFrame({"text": texts, "note": notes, "a": Y[:, 0] & Y[:, 2], "b": Y[:, 1]})
    table.to_csv(path, index=False)
    main(["fit", str(path), "--labels", "a", "b", "-o", str(tmp_path / "command.lg")])
    data = read_dataset(path, labels=["a", "b"])
    model = LabelGraphClassifier().fit(data.X, data.Y_frame)
    assert model.table_encoder().kinds_ == ("text", "category")
    save(model, tmp_path / "python.lg", metadata={"schema": data.schema})
    for name in "command.lg", "python.lg":
        assert not readable(tmp_path / name, ["kitchen", "diabetic", "migraine", "pseudonym"])

    table.assign(note=["Asthma", *table["note"][1:].str.upper()]).to_csv(path, index=False)
    capsys.readouterr()
    main(["predict", str(tmp_path / "command.lg"), str(path), "-o", str(tmp_path / "out.csv")])
    said = "".join(capsys.readouterr())
    assert "Asthma" in said
    assert "DIABETIC" not in said


@pytest.mark.parametrize("n_singles", [0, 8, 100])
def test_folds_leave_out_whole_groups_and_then_singles_without_their_twins(n_singles):
    groups, singles = np.arange(200) // 2, np.arange(n_singles)[::-1]
    folds, back = _folds(tagged(200)[1], Holdout(groups, singles), 0)
    fits = np.repeat(np.arange(len(folds)), list(map(len, folds)))[back]
    rows = np.concatenate(folds)[back]
    assert rows.tolist() == [*range(200), *singles]
    twin_is_out = [row ^ 1 in folds[fit] for row, fit in zip(rows, fits, strict=True)]
    assert twin_is_out == [True] * 200 + [False] * n_singles


def test_long_texts_are_also_compared_as_wholes(tmp_path):
    texts, Y = tagged(60)
    texts = [f"{text} " * 12 for text in texts]
    model = LabelGraphClassifier().fit(texts[:50], Y[:50])
    assert model.base_learners_[0].kernel_ is not None
    save(model, tmp_path / "long.lg")
    assert not readable(tmp_path / "long.lg", ["kitchen"])
    assert (load(tmp_path / "long.lg").predict(texts[50:]) == Y[50:]).mean() > 0.9
    np.testing.assert_allclose(model.predict_proba([""])[0], Y[:50].mean(axis=0), atol=0.005)
