from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, logit, softmax
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

import labelgraph as lg
from labelgraph.evaluation.unwrap import final_estimator
from labelgraph.explanation.other_labels import local_log_odds
from labelgraph.explanation.shapley import share_out
from labelgraph.explanation.words import Words
from tests.learners.default.toy_encoder import Thesaurus, topical
from tests.persistence.saved_models import opened, recorded, saved_files

X, Y = lg.make_graph_classification(121, 5, 4, return_X_y=True)
X = X + 10  # so that 0 is not a typical value
FILLERS = [f"w{i}" for i in range(300)]
CUES = {"sea": ["wave", "salt", "boat"], "food": ["soup", "oven", "bread"]}


def texts_and_tags(n, length, seed):
    rng = np.random.default_rng(seed)
    tags = [[tag for tag in CUES if rng.random() < 0.4] for _ in range(n)]
    words = [
        [*rng.choice(FILLERS, length), *(w for tag in own for w in rng.choice(CUES[tag], 2))]
        for own in tags
    ]
    return [" ".join(rng.permutation(own)) for own in words], tags


@pytest.fixture(scope="module")
def text_model():
    return lg.LabelGraphClassifier().fit(*texts_and_tags(150, 10, 0))


def assert_adds_up(table, probabilities):
    for label, lines in table.groupby("label"):
        reached = expit(logit(lines["base_rate"].iloc[0]) + lines["contribution"].sum())
        assert reached == pytest.approx(probabilities[label], abs=1e-7)
        assert lines["probability"].iloc[0] == pytest.approx(probabilities[label], abs=1e-7)


def of_kind(table, kind):
    return table[table["kind"] == kind].set_index("feature")["contribution"]


def test_removing_the_first_words_lowers_the_probability_far_more_than_random_ones(text_model):
    rng, drops = np.random.default_rng(0), []
    for text, tags in zip(*texts_and_tags(12, 12, 1), strict=True):
        for tag in tags[:1]:
            first = of_kind(lg.explain(text_model, text, [tag]), "word").index[:2]
            cuts = [first, *(rng.choice(text.split(), 2, replace=False) for _ in range(10))]
            rest = [" ".join(w for w in text.split() if w not in cut) for cut in cuts]
            column = list(text_model.label_names_).index(tag)
            before, *after = text_model.predict_proba([text, *rest])[:, column]
            drops.append([before - after[0], before - np.mean(after[1:])])
    ranked, random = np.mean(drops, axis=0)
    assert ranked > 0.7 and ranked > 4 * random


@pytest.mark.parametrize("n_columns", [5, 20, 150])
def test_a_linear_model_s_contributions_are_its_weights_times_the_distances(n_columns):
    rng = np.random.default_rng(0)
    wide = np.c_[X, rng.normal(3, 1, (len(X), n_columns - 5))]
    model = lg.BinaryRelevance().fit(wide, Y)
    table = lg.explain(model, wide[0], labels=[2])
    found = of_kind(table, "column").reindex(range(n_columns), fill_value=0.0)
    expected = model.coef_[2] * (wide[0] - np.median(wide, axis=0))
    np.testing.assert_allclose(found, expected, atol=1e-8)
    assert table["base_rate"][0] == pytest.approx(Y[:, 2].mean())
    assert set(table["kind"]) == {"column", "baseline"}


def test_a_table_s_local_log_odds_are_those_with_the_other_labels_off():
    potentials = lg.Potentials.tables(lg.LabelGraph.chain(2), [[1.0, 3.0, -2.0, 9.0]])
    assert local_log_odds(potentials, np.arange(2)).tolist() == [[-3, 2]]


def test_shapley_values_are_exact_for_few_features():
    # Of three gloves, only the first is a left one.
    def pairs(kept):
        return (kept[:, :1] & kept[:, 1:].any(axis=1, keepdims=True)).astype(float)

    shares = share_out(pairs, 3, np.zeros(1), np.ones(1), 100, True)
    np.testing.assert_allclose(shares.each[:, 0], [2 / 3, 1 / 6, 1 / 6])


@pytest.mark.parametrize("beside", [True, False])
def test_a_few_strong_features_are_found_among_thousands_within_the_budget(beside):
    rng, asked = np.random.default_rng(0), []
    weights = rng.normal(0, 0.01, (20_000, 1))
    strong = rng.choice(len(weights), 5, replace=False)
    weights[strong, 0] = [3, -3, 2, 2, -2]

    def game(kept):
        asked.append(len(kept))
        return kept @ weights

    shares = share_out(game, len(weights), np.zeros(1), weights.sum(axis=0), 400, beside)
    np.testing.assert_allclose(shares.each[strong], weights[strong])
    assert np.nansum(shares.each) + shares.rest == pytest.approx(weights.sum())
    assert sum(asked) < 450 and len(asked) <= 5


def test_another_label_s_part_is_what_its_change_does_by_enumeration():
    model = lg.CRF(graph=lg.LabelGraph.from_index(4, [[0, 1], [0, 2]])).fit(X, Y)
    potentials = model.potentials(np.array([np.median(X, axis=0), X[3]]))
    sets = np.array(list(product([0, 1], repeat=4)))
    coupled = sets[:, potentials.pairs].prod(axis=2) @ potentials.weights

    def log_odds(moved):
        unary = np.where(np.isin(range(4), moved), *potentials.unary[::-1])
        return logit(softmax(sets @ unary + coupled) @ sets[:, 0])

    found = of_kind(lg.explain(model, X[3], [0]), "label")
    assert set(found.index) == {1, 2}
    for other in 1, 2:
        assert found[other] == pytest.approx(log_odds([other]) - log_odds([]))


@pytest.mark.parametrize(
    "model",
    [
        lg.CRF(graph="full", constraints=[lg.AtMost(2)]),
        lg.ProbabilisticClassifierChain(),
        lg.EnsembleClassifierChain(),
        lg.RAkEL(),
        lg.LabelPowerset(),
        lg.MLkNN(),
        lg.HierarchyForest(hierarchy={0: [1]}, n_estimators=5),
        make_pipeline(PCA(3), lg.CRF()),
        GridSearchCV(make_pipeline(lg.TableFeatures(), lg.MLkNN()), {"mlknn__k": [5]}, cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_contributions_add_up_for_every_kind_of_model(model):
    table = lg.explain(model.fit(X, Y), X[0], range(4))
    assert_adds_up(table, model.predict_proba(X[:1])[0])
    assert set(of_kind(table, "column").index) <= set(range(5))
    assert table.attrs["reference"] == "typical row"


@pytest.mark.parametrize("path", saved_files(1), ids=lambda path: path.stem)
def test_a_released_model_is_explained(path):
    model, row = opened(path), recorded(path)[0][:1]
    table, names = lg.explain(model, row), final_estimator(model).label_names_
    assert_adds_up(table, dict(zip(names, model.predict_proba(row)[0], strict=True)))
    assert table["kind"].isin(["word", "column"]).any()


def test_a_chain_s_first_label_owes_nothing_to_the_others():
    model = lg.ProbabilisticClassifierChain(order=[2, 0, 1, 3]).fit(X, Y)
    assert of_kind(lg.explain(model, X[0], [2]), "label").empty
    assert list(of_kind(lg.explain(model, X[0], [0]), "label").index) == [2]


def test_evidence_and_constraints_get_lines_of_their_own():
    model = lg.CRF(graph="full").fit(X, Y)
    given = {"evidence": {1: 1, 3: 0}, "constraints": [lg.Excludes(0, 2)]}
    table = lg.explain(model, X[0], range(4), **given)
    assert_adds_up(table, model.predict_proba(X[:1], **given)[0])
    first = table[table["label"] == 0]
    plain, bound = (
        logit(model.predict_proba(X[:1], constraints=each)[0, 0])
        for each in (None, given["constraints"])
    )
    assert of_kind(first, "constraint").item() == pytest.approx(bound - plain)
    assert set(of_kind(first, "evidence").index) == {1, 3}


def test_a_row_may_come_in_any_form():
    frame = pd.DataFrame(X).add_prefix("c")
    plain, named = (lg.BinaryRelevance().fit(each, Y) for each in (X, frame))
    expected = lg.explain(plain, X[5])["contribution"]
    for row in X[5].tolist(), X[5:6], sparse.csr_array(X)[5], sparse.coo_matrix(X[5:6]):
        np.testing.assert_allclose(lg.explain(plain, row)["contribution"], expected)
    for row in frame.iloc[5], frame.iloc[[5]], frame.iloc[5].to_dict():
        table = lg.explain(named, row)
        np.testing.assert_allclose(table["contribution"], expected)
        assert table["value"][0] == frame[table["feature"][0]][5]


def test_mistakes_are_named(text_model):
    model = lg.BinaryRelevance().fit(X, Y)
    for message, call in {
        "one row of X; got 2": lambda: lg.explain(model, X[:2]),
        "one row of X; got 3": lambda: lg.explain(text_model, ["a", "b", "c"]),
        "x has 4 columns": lambda: lg.explain(model, X[0, :4]),
        "nearest is 'sea'": lambda: lg.explain(text_model, "a", ["see"]),
        "labels is empty": lambda: lg.explain(model, X[0], []),
        "background must have": lambda: lg.explain(model, X[0], background=X[:, :2]),
        "not fitted": lambda: lg.explain(lg.CRF(), X[0]),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("text", ["", "—", "Wave! 波 $x$", " ".join(FILLERS * 20) + " oven"])
def test_any_text_adds_up(text_model, text):
    table = lg.explain(text_model, text)
    assert_adds_up(table, pd.Series(text_model.predict_proba([text])[0], text_model.label_names_))
    if "oven" in text:
        assert of_kind(table[table["label"] == "food"], "word").idxmax() == "oven"


def test_words_are_found_in_any_script_and_cut_without_joining_others():
    words = Words.of("हिन्दी में,don't 天气 e\u0301te\u0301 👍")
    assert words.distinct == ["हिन्दी", "में", ",", "don't", "天", "气", "e\u0301te\u0301", "👍"]
    assert words.only(np.array([0, 1, 0, 1, 0, 0, 0, 1], bool)) == "में don't 👍"


def test_an_encoder_is_given_little_text_even_for_a_long_one():
    encoder = Thesaurus()
    model = lg.LabelGraphClassifier(encoder=encoder).fit(*topical(90))
    text = " ".join([*[f"filler{i}" for i in range(40)] * 15, *["w3000003"] * 100])
    encoder.asked.clear()
    assert of_kind(lg.explain(model, text, ["sea"]), "word").idxmax() == "w3000003"
    assert sum(map(len, encoder.asked)) < 3 * len(text)


def test_a_table_s_words_categories_and_numbers():
    texts, tags = texts_and_tags(120, 4, 0)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "text": texts,
            "town": rng.choice(["Ayr", "Ely", "Rye"], 120),
            "age": rng.normal(50, 9, 120),
        }
    )
    truth = pd.DataFrame(
        {"sea": ["sea" in own for own in tags], "ely": table.town == "Ely", "old": table.age > 55}
    )
    row = {"text": "w1 wave w2", "town": "Ely", "age": 70.0}
    steps = make_column_transformer(
        (CountVectorizer(), "text"), (OneHotEncoder(), ["town"]), ("passthrough", ["age"])
    )
    ours, theirs = (
        make_pipeline(first, lg.BinaryRelevance()).fit(table, truth)
        for first in (lg.TableFeatures(), steps)
    )
    background = table[table.town != "Ely"]
    for found in lg.explain(ours, row), lg.explain(theirs, row, background=background):
        first = found.groupby("label").first()
        assert first["feature"].to_dict() == {"sea": "wave", "ely": "town", "old": "age"}
        assert first["column"]["sea"] == "text" and first["value"]["ely"] == "Ely"
    # Without other rows, only the columns that the transformer makes have typical values.
    assert lg.explain(theirs, row, ["sea"])["feature"][0] == "countvectorizer__wave"


def test_a_scaler_s_typical_row_is_found_through_its_inverse():
    model = make_pipeline(MinMaxScaler(), lg.BinaryRelevance()).fit(X, Y)
    table = lg.explain(model, X[0], [1]).query("kind == 'column'").sort_values("feature")
    weights = model[-1].coef_[1] / np.ptp(X, axis=0)
    np.testing.assert_allclose(table["contribution"], weights * (X[0] - np.median(X, axis=0)))
    assert table["value"].tolist() == X[0].tolist()


def test_a_model_of_another_library():
    forest = RandomForestClassifier(5, random_state=0).fit(X, np.c_[X[:, 1] > 10, X[:, 3] > 10])
    row = X[(X[:, 1] > 11) & (X[:, 3] > 10)][0]
    table = lg.explain(forest, row, [0], background=X - 1)
    assert table["feature"][0] == 1 and table["probability"][0] > 0.7
    assert lg.explain(forest, row).attrs["reference"] == "row of zeros"
    with pytest.raises(TypeError, match="takes no evidence"):
        lg.explain(forest, row, evidence={0: 1})
