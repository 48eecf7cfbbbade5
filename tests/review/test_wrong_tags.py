"""Finding wrong tags: the noise model against enumeration, and planted slips in small data."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from labelgraph import (
    CRF,
    BinaryRelevance,
    Implies,
    LabelGraph,
    LabelGraphClassifier,
    LabelPowerset,
    Potentials,
    find_label_issues,
    infer,
)
from labelgraph.labels.sets import all_sets
from labelgraph.review.wrong_tags.deepest_tags import DeepestTags
from labelgraph.review.wrong_tags.explaining import explain
from labelgraph.review.wrong_tags.slips import KINDS, Slips
from tests.learners.estimators import CLASSES, make

TYPICAL = np.array([[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0]], np.int8)


def clean(n_rows=120, spread=0.25):
    generator = np.random.default_rng(0)
    Y = TYPICAL[generator.integers(len(TYPICAL), size=n_rows)]
    return Y + spread * generator.normal(size=Y.shape), Y


def flipped(Y, n_rows):
    Y = Y.copy()
    Y[np.arange(n_rows), np.arange(n_rows) % Y.shape[1]] ^= 1
    return Y


@pytest.fixture(scope="module")
def slips():
    generator = np.random.default_rng(0)
    Y, marginals = generator.random((30, 5)) < [0.1, 0.2, 0.4, 0.5, 0.7], generator.random((9, 5))
    return Slips.of(sparse.csr_array(Y), sparse.csr_array(marginals), DeepestTags(np.empty((0, 2))))


@pytest.fixture(scope="module")
def potentials():
    generator = np.random.default_rng(1)
    unary, weights = generator.normal(size=(1, 5)), generator.normal(size=10)
    return Potentials.pairwise(LabelGraph.full(5), unary, weights)


@pytest.mark.parametrize("kind", range(len(KINDS)))
def test_ratios_are_those_of_simulated_slips(slips, potentials, kind):
    """P(slipped = y) = P(y)·ratio(y), where the left side comes from planting slips in samples."""
    sets, every = all_sets(5), potentials.take(np.zeros(32, int))
    true = infer(potentials).sample(40_000)[0]
    slipped = slips.plant(kind, sparse.csr_array(true), 0).toarray()
    numbers = slipped[(slipped != true).any(axis=1)] @ 2 ** np.arange(4, -1, -1)
    expected = explain(slips, every, sets, 0).ratios[:, kind] * np.exp(infer(every).log_prob(sets))
    np.testing.assert_allclose(np.bincount(numbers, minlength=32) / len(true), expected, atol=0.006)


def test_unknown_labels_are_summed_out_and_never_corrected(slips, potentials):
    Y, sets = np.tile(np.array([0, 0, 0, 0, -1], np.int8), (400, 1)), all_sets(5)
    found = explain(slips, potentials.take(np.zeros(400, int)), Y, 0)
    # Of the sets that agree on the known labels, each explains one with a known label more.
    p = np.exp(potentials.score_sets(sets[None])[0])
    n_known_on = sets[:, :4].sum(axis=1)
    exact = (p / sets.sum(axis=1).clip(1))[n_known_on == 1].sum() / p[n_known_on == 0].sum()
    assert found.ratios[:, KINDS.index("missing")].mean() == pytest.approx(exact, rel=0.05)
    assert 4 not in found.add
    assert 4 not in found.remove


@pytest.fixture(scope="module")
def audited():
    X, Y = clean(400)
    noisy = flipped(Y, 40)
    return Y, noisy, find_label_issues(X, pd.DataFrame(noisy, columns=list("abcd")))


def test_planted_slips_come_first_with_their_corrections(audited):
    Y, noisy, issues = audited
    assert sorted(issues["row"]) == list(range(400))
    assert issues["score"].is_monotonic_decreasing
    assert average_precision_score(issues["row"] < 40, issues["score"]) > 0.95
    names, planted = np.array(list("abcd")), issues[issues["row"] < 40]
    are_right = [
        add == list(names[Y[row] > noisy[row]]) and remove == list(names[Y[row] < noisy[row]])
        for row, add, remove in planted[["row", "add", "remove"]].to_numpy()
    ]
    assert np.mean(are_right) > 0.9


def test_the_number_and_the_kinds_of_slips_are_estimated(audited):
    Y, noisy, issues = audited
    rates = issues.attrs["slip_rates"]
    assert issues.attrs["n_wrong"] == pytest.approx(40, rel=0.3)
    assert rates["missing"] == pytest.approx((noisy < Y).sum() / 400, abs=0.025)
    assert rates["extra"] == pytest.approx((noisy > Y).sum() / 400, abs=0.025)
    assert rates["both"] + rates["swapped"] < 0.02
    assert find_label_issues(*clean(400)).attrs["n_wrong"] < 4


def test_a_rare_tag_is_not_taken_for_a_swap_of_a_missing_one():
    (X, Y), rare = clean(400), np.zeros(400, np.int8)
    first, second = np.flatnonzero((TYPICAL[2] == Y).all(axis=1))[:2]
    rare[np.flatnonzero(Y[:, 0])[:3]] = rare[first] = 1
    Y[[first, second], 3], Y[second, 1] = 0, 1
    issues = find_label_issues(X, np.c_[Y, rare]).set_index("row")
    assert issues.loc[first, ["add", "remove"]].tolist() == [[3], []]
    assert issues.loc[second, ["add", "remove"]].tolist() == [[3], [1]]


def test_only_a_strong_model_is_sure(audited):
    X, Y = clean(400, spread=1.0)
    X[0], Y[0] = 8 * TYPICAL[0] - 4, TYPICAL[2] * [1, 1, 1, 0]
    first = find_label_issues(X, flipped(Y[::-1], 40)[::-1], BinaryRelevance()).loc[0]
    assert first["row"] == 0
    assert first["score"] < 0.9 < audited[2]["score"][0]


@pytest.mark.parametrize("cls", CLASSES)
def test_every_estimator_finds_them(cls):
    X, Y = clean(60, spread=0.2)
    issues = find_label_issues(X, flipped(Y, 3), make(cls))
    assert issues["score"].between(0, 1).all()
    assert len({0, 1, 2} & set(issues["row"][:6])) >= 2


def test_pipelines_and_the_logits_of_another_model():
    X, Y = clean()
    for features, model in (X, make_pipeline(StandardScaler(), CRF())), (8 * X - 4, "logits"):
        assert set(find_label_issues(features, flipped(Y, 4), model)["row"][:6]) >= {0, 1, 2, 3}


def test_equal_scores_are_no_copies_but_equal_cells_are():
    X, Y = clean()
    X[1], Y[:2] = X[0], TYPICAL[:2]
    assert find_label_issues(X, Y, "logits")["conflicts_with"].isna().all()
    table = pd.DataFrame(X, columns=list("abcd")).assign(sizes=[["s", "m"]] * 120)
    assert find_label_issues(table, Y)["conflicts_with"].count() == 2


def test_a_powerset_ranks_the_sets_that_it_has_never_seen():
    X, Y = clean()
    Y[:2] = [[1, 1, 1, 0], [0, 1, 1, 1]]
    X[:2] = [Y[0], TYPICAL[2]]  # the first set is new but right
    scores = find_label_issues(X, Y, LabelPowerset()).set_index("row")["score"]
    assert scores[0] < scores[1] < 1


def test_a_row_does_not_vouch_for_its_own_set():
    X, Y = clean()
    Y[:3], X[1:3] = [1, 1, 1, 1], X[0]  # one row, three times
    model = LabelGraphClassifier()
    held_out = model.fit_held_out(X, Y)(np.arange(len(Y)))
    listed = held_out.members[1].score(Y) + held_out.log_weights[:, 1]
    assert listed[:3].max() < -40
    assert np.median(listed[3:]) > -10
    assert model.potentials(X[:1]).members[1].score(Y[:1]) > -40


def test_a_wrong_set_that_recurs_is_found():
    X, Y = clean(300)
    rows = np.flatnonzero((TYPICAL[2] == Y).all(axis=1))[:10]
    Y[rows, 3] = 0
    first = find_label_issues(X, Y)[:15]
    assert len(set(first["row"]) & set(rows)) >= 9
    assert first["add"][0] == [3]


def test_copies_with_other_tags_are_weighed_against_each_other():
    generator = np.random.default_rng(0)
    X, Y = generator.normal(size=(200, 3)), generator.integers(2, size=(200, 3))
    X[1:3], Y[:3] = X[0], [[1, 1, 0], [0, 0, 1], [1, 1, 0]]  # no model can tell
    with pytest.warns(UserWarning, match="can hardly tell"):
        issues = find_label_issues(X, Y, BinaryRelevance()).set_index("row")
    assert issues["score"].mean() < 0.25
    assert issues.loc[1, ["add", "remove", "conflicts_with"]].tolist() == [[0, 1], [2], 0]
    assert issues["score"][1] > 0.7 > issues["score"][[0, 2]].max()
    assert issues["conflicts_with"].dropna().to_dict() == {1: 0, 0: 1, 2: 1}


class RefusesSeenGroups(TransformerMixin, BaseEstimator):
    """Drops the last column, which has the group, after checking that no group is on both sides."""

    def fit_transform(self, X, y):
        self.seen_ = set(X[:, -1])
        return X[:, :-1]

    def fit(self, X, y):
        raise NotImplementedError

    def transform(self, X):
        if not self.seen_.isdisjoint(X[:, -1]):
            raise LookupError
        return X[:, :-1]


def test_groups_are_held_out_together():
    (X, Y), groups = clean(), np.arange(120) % 30
    X, model = np.c_[X, groups], make_pipeline(RefusesSeenGroups(), BinaryRelevance())
    assert find_label_issues(X, flipped(Y, 1), model, groups=groups)["row"][0] == 0
    with pytest.raises(LookupError):
        find_label_issues(X, Y, model)


def test_a_group_does_not_vouch_for_its_own_set():
    (X, Y), groups = clean(), np.arange(120)
    rows = np.flatnonzero(Y[:, 3])[:6]
    Y[rows, 2], groups[rows] = 0, rows[0]
    apart, together = (
        infer(LabelGraphClassifier().fit_held_out(X, Y, each)(rows)).log_prob(Y[rows])
        for each in (None, groups)
    )
    assert together.mean() < apart.mean() - 0.3


def test_rows_that_break_a_constraint_come_first_and_are_repaired():
    X, Y = clean()
    Y = pd.DataFrame(np.c_[Y, Y[:, 3], Y[:, 3]], columns=list("abcdef"), dtype=float)
    rows = np.flatnonzero(Y["d"])[:3]
    Y.loc[rows, "c"] = [0, np.nan, 0]
    Y.loc[rows[2], ["e", "f"]] = 0
    constraints = [Implies("d", "c"), Implies("d", "e"), Implies("d", "f"), Implies("f", "d")]
    Y.loc[rows[0], "a"], Y.loc[rows[2], "a"] = np.nan, 0
    issues = find_label_issues(X, Y, BinaryRelevance(constraints=constraints)).set_index("row")
    assert set(issues.index[issues["score"] == 1]) == {rows[0], rows[2]}
    assert issues.loc[rows[0], ["add", "remove"]].tolist() == [["c"], []]
    assert issues.loc[rows[2], "remove"] == ["d"]


def test_a_repair_may_take_several_changes():
    X, Y = clean()
    Y = np.c_[Y, np.tile(Y[:, 3:], 3)]
    row = Y[:, 3].argmax()
    Y[row, 5:] = 0
    ring = [Implies(3 + place, 3 + (place + 1) % 4) for place in range(4)]
    first = find_label_issues(X, Y, BinaryRelevance(constraints=ring)).loc[0]
    assert first[["row", "score", "add", "remove"]].tolist() == [row, 1.0, [5, 6], []]


def test_unlabelled_rows_are_not_suspect():
    X, Y = clean()
    Y = flipped(Y, 4).astype(float)
    Y[10:20], Y[20:60:2, 1], Y[0, 2] = np.nan, np.nan, np.nan
    issues = find_label_issues(X, Y)
    assert set(issues["row"][:5]) >= {0, 1, 2, 3}
    assert issues["row"][-10:].tolist() == list(range(10, 20))
    assert not issues["score"][-10:].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": clean(30)[0]}, "but Y has 120 rows"),
        ({"X": clean(5)[0], "Y": clean(5)[1]}, "at least 10 labelled rows"),
        ({"model": LogisticRegression()}, r"LabelGraphClassifier\(\[classifier\]\)"),
        ({"model": "logit"}, "'logits' or 'probabilities'"),
        ({"model": "probabilities"}, r"must lie in \[0, 1\]"),
        ({"X": np.r_[clean(119)[0], [[np.nan] * 4]], "model": CRF()}, "NaN in row 119"),
        ({"groups": [1, 2]}, "groups must have the shape"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        find_label_issues(**dict(zip("XY", clean(), strict=True)) | change)
