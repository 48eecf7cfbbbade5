"""The default model with shortlists, on texts whose topics each allow two pairs of labels."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import f1_score

import labelgraph
from labelgraph import (
    AtMost,
    AutoAccept,
    ConformalSets,
    LabelGraphClassifier,
    compare_engines,
    find_label_issues,
)
from labelgraph.learners.default.many_labels import fitting, pair_counts
from labelgraph.learners.default.many_labels.coupled import _Design
from labelgraph.learners.default.many_labels.pair_counts import PairCounts
from labelgraph.learners.default.shortlist import _reranker, shortlister
from tests.learners.default.shortlist.test_shortlister import WORDS

N_TOPICS = 20
L = 4 * N_TOPICS


def paired(n_rows, seed):
    """Topic t has the labels 4t and 4t + 1, or as often 4t + 2 and 4t + 3."""
    rng = np.random.default_rng(seed)
    topics, first = rng.integers(N_TOPICS, size=n_rows), 2 * rng.integers(2, size=n_rows)
    Y = np.zeros((n_rows, L), np.int8)
    np.put_along_axis(Y, (4 * topics + first)[:, None] + [0, 1], 1, 1)
    noise = rng.choice(WORDS[N_TOPICS:], (n_rows, 3))
    return [
        f"{WORDS[t]} {WORDS[t]} {' '.join(own)}" for t, own in zip(topics, noise, strict=True)
    ], Y


(X, Y), (NEW, NEW_Y) = paired(800, 0), paired(300, 1)


@pytest.fixture(scope="module", autouse=True)
def early_switch():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "MANY_LABELS", 10)
        patch.setattr(fitting, "MANY_CELLS", 10)
        patch.setattr(_reranker, "N_STEPS", 100)
        patch.setattr(shortlister, "HELD_OUT_ROWS", 500)
        yield


@pytest.fixture(scope="module")
def model():
    return LabelGraphClassifier().fit(X, sparse.csr_array(Y))


def test_the_graph_learns_which_labels_come_together(model):
    assert model.has_shortlist
    # The generator's own log-loss is log 2; independent labels cannot do better than 4·log 2.
    assert -model.posterior(NEW).log_prob(NEW_Y).mean() < 1.5 * np.log(2)
    table = model.couplings()
    assert (table.target - table.source == 1).all()
    assert (table.residual > 2).all()
    known = np.where(np.arange(L) % 2, np.nan, NEW_Y)
    assert (model.predict(NEW, evidence=known) == NEW_Y).all(axis=1).mean() > 0.95


def test_sparse_and_dense_answers_are_the_same(model):
    marginals, (columns, values) = model.predict_proba(NEW), model.top_labels(NEW, 40)
    assert np.allclose(values, -np.sort(-marginals)[:, :40])
    assert np.allclose(values, np.take_along_axis(marginals, columns, 1))
    assert marginals.min() > 0
    assert marginals.sum(axis=1).mean() == pytest.approx(2, abs=0.1)
    for rule in "map", "marginal", "f1_samples", "f1_micro", "f1_macro":
        sets = model.predict_sparse(NEW, decision=rule)
        assert (sets.toarray() == model.predict(NEW, decision=rule)).all()
        assert f1_score(NEW_Y, sets, average="micro") > (0.6 if "f1" in rule else 0.35)
    assert model.predict_sparse(NEW, constraints=[AtMost(1)]).sum(axis=1).max() == 1
    assert model.predict_labels(NEW[:1]) == [np.flatnonzero(model.predict(NEW[:1])).tolist()]


def test_held_out_scores_foretell_those_of_new_rows(model):
    table = model.held_out_scores_
    assert table.loc["map", "subset_accuracy"] == pytest.approx(model.score(NEW, NEW_Y), abs=0.1)
    assert table.attrs["beats_constant"]


def test_it_is_saved_whole(model, tmp_path):
    labelgraph.save(model, tmp_path / "model")
    loaded = labelgraph.load(tmp_path / "model")
    assert (loaded.predict_proba(NEW) == model.predict_proba(NEW)).all()
    assert loaded.held_out_scores_.equals(model.held_out_scores_)


def test_nothing_of_size_rows_by_labels_is_stored():
    graph = labelgraph.LabelGraph.independent(5000)
    listed = labelgraph.Shortlist.of(graph, [[3]] * 500, [[1.0]] * 500, np.full(5000, -9.0))
    stored = pickle.dumps(listed)
    assert len(stored) < 500 * 5000 and pickle.loads(stored).unary.shape == (500, 5000)


def test_texts_get_a_shortlist_sooner_than_numbers_or_a_taxonomy(monkeypatch):
    monkeypatch.setattr(fitting, "MANY_CELLS", 10**6)
    texts = np.array([f"a few words on topic number {row}" for row in range(30)], object)
    numbers = pd.DataFrame({"size": np.linspace(0, 1, 30), "kind": ["a", "b"] * 15})
    for features in texts, numbers.assign(title=texts):
        assert fitting.needs_shortlist(features, sparse.eye_array(30, 11, format="csr"), False)
        assert not fitting.needs_shortlist(features, np.eye(30, 10), False)
        assert not fitting.needs_shortlist(features, np.eye(30, 11), True)
        assert not fitting.needs_shortlist(features, 1 - np.eye(30, 11), False)
    for features in numbers, np.eye(30), sparse.eye_array(30):
        assert not fitting.needs_shortlist(features, np.eye(30, 11), False)
        assert fitting.needs_shortlist(features, np.eye(30, 1001), False)


def test_a_job_too_large_to_score_every_label_gets_a_shortlist(monkeypatch):
    monkeypatch.setenv("LABELGRAPH_MEMORY_GIB", str(1e5 / 2**30))
    job = X[:200], Y[:200, :8]
    with pytest.raises(ValueError, match="of memory"):
        LabelGraphClassifier(graph="tree").fit(*job)
    assert LabelGraphClassifier().fit(*job).has_shortlist


def test_the_audit_finds_a_missing_tag_and_one_that_no_shortlist_has():
    given = Y.copy()
    missing, extra = np.flatnonzero(Y[3])[0], (np.flatnonzero(Y[5])[0] + L // 2) % L
    given[3, missing], given[5, extra] = 0, 1
    # Forty rows rightly have three tags that no other row has, which no model can foresee.
    rare = sparse.kron(sparse.eye_array(len(Y), 40, k=-100), np.ones((1, 3)))
    found = find_label_issues(X, sparse.hstack([given, rare], "csr")).head(2).set_index("row")
    assert found.loc[3, ["add", "remove"]].tolist() == [[missing], []]
    assert found.loc[5, ["add", "remove"]].tolist() == [[], [extra]]


@pytest.mark.filterwarnings("ignore:The model can hardly tell")
def test_the_audit_does_not_blame_a_rare_tag_for_each_of_its_ancestors():
    chains = {L + 3 * n: {L + 3 * n + 1: [L + 3 * n + 2]} for n in range(40)}
    rare = sparse.kron(sparse.eye_array(200, 40, k=-100), np.ones((1, 3)))
    given = sparse.hstack([Y[:200], rare], "csr")
    found = find_label_issues(X[:200], given, LabelGraphClassifier(hierarchy=chains))
    assert found[found.row.between(100, 139)].score.mean() < 0.5


def test_the_guarantees_hold(model):
    known = {"evidence": np.where(np.arange(L) % 2, np.nan, NEW_Y)}
    accepted = AutoAccept(model, unit="tags").fit(NEW, NEW_Y, **known).accept(NEW, **known)
    assert (accepted == NEW_Y).all(axis=1).mean() > 0.8
    lists = ConformalSets(model, 0.8).fit(NEW[:200], NEW_Y[:200]).predict_sets(NEW[200:])
    covered = [(sets == y).all(axis=1).any() for sets, y in zip(lists, NEW_Y[200:], strict=True)]
    assert np.mean(covered) > 0.7


def test_engines_are_compared_on_the_slots(model):
    table = compare_engines(model, NEW[:20], NEW_Y[:20], engines=["junction_tree", "loopy_bp"])
    assert table.exact.tolist() == [True, False]
    best = model.predict(NEW[:20], decision="map")
    assert table.micro_f1.iloc[0] == pytest.approx(f1_score(NEW_Y[:20], best, average="micro"))


def test_engines_are_compared_on_the_commonest_graph_that_constraints_give(model):
    rules = [labelgraph.Implies(first, first + 1) for first in range(0, 16, 2)]
    table = compare_engines(model, NEW[:20], engines=["junction_tree"], constraints=rules)
    assert table.map_agreement.tolist() == [1] and 0 < table.map_rows.iloc[0] < 20
    assert f"only the {table.map_rows.iloc[0]} of 20" in table.notes.iloc[0]


def test_a_taxonomy_is_obeyed_and_keeps_the_rates(tmp_path):
    hierarchy = {4 * t: {4 * t + 1: [], 4 * t + 2: [4 * t + 3]} for t in range(N_TOPICS)}
    model = LabelGraphClassifier(hierarchy=hierarchy).fit(X, Y)
    parents, children = model.graph_.edge_index.T
    marginals, sets = model.predict_proba(NEW[:12]), model.predict(NEW[:12], decision="f1_micro")
    assert (marginals[:, children] <= marginals[:, parents]).all()
    assert (sets[:, children] <= sets[:, parents]).all()
    assert marginals.sum(axis=1).mean() == pytest.approx(2.5, abs=0.3)
    assert model.predict(NEW[:2], evidence={79: 1})[:, [76, 78, 79]].all()
    table = compare_engines(model, NEW[:4], NEW_Y[:4], engines=["auto"])
    assert table.map_rows.tolist() == [4] and table.micro_f1.notna().all()
    labelgraph.save(model, tmp_path / "model.lg")
    assert b"Count" not in zipfile.ZipFile(tmp_path / "model.lg").read("state.json")
    loaded = labelgraph.load(tmp_path / "model.lg")
    assert loaded.held_out_scores_.equals(model.held_out_scores_)


def test_pair_counts_drop_the_rarest_pairs_past_their_limit(monkeypatch):
    on = np.random.default_rng(0).random((200, 30)) < 0.2
    together = np.triu(on.T.astype(int) @ on, 1)
    monkeypatch.setattr(pair_counts, "MOST_EDGES", 100)
    monkeypatch.setattr(pair_counts, "_BLOCK_PAIRS", 2000)
    counts = PairCounts.of(sparse.csr_array(on), tuple(range(30)), True)
    assert (counts.graph.edge_index == np.argwhere(together >= counts.least)).all()
    assert (counts.of_edges == together[together >= counts.least]).all()
    assert len(counts.of_edges) <= 100 < (together >= counts.least - 1).sum()


def test_a_held_out_row_is_scored_as_if_it_had_not_been_counted():
    rng = np.random.default_rng(1)
    on, log_odds, coef = rng.random((12, 10)) < 0.4, rng.normal(size=(1, 10)), rng.normal(size=20)
    columns, names = rng.permutation(10)[None], tuple(range(10))
    with_row, without = (PairCounts.of(sparse.csr_array(y), names, True) for y in (on, on[1:]))
    design = _Design.of(with_row, columns, log_odds, on[0, columns])
    found, expected = design.scores(coef), _Design.of(without, columns, log_odds, None).scores(coef)
    assert all(map(np.allclose, found, expected))
    # The scores are linear in the coefficients, so the gradient is their transpose.
    duals = [rng.normal(size=each.shape) for each in found]
    total = sum(np.vdot(dual, each) for dual, each in zip(duals, found, strict=True))
    assert design.gradient(*duals) @ coef == pytest.approx(total)


def test_a_label_is_explained_by_its_topic_s_word_and_by_its_partner(model):
    label = int(NEW_Y[0].argmax())
    table = labelgraph.explain(model, NEW[0], [label], evidence={label + 1: 1})
    first = table.groupby("kind")["feature"].first()
    assert first["word"] == NEW[0].split()[0] and first["evidence"] == label + 1
    assert first["label"] == label + 1
    odds = table["base_rate"][0] / (1 - table["base_rate"][0]) * np.exp(table["contribution"].sum())
    expected = model.predict_proba(NEW[:1], evidence={label + 1: 1})[0, label]
    assert odds / (1 + odds) == pytest.approx(expected)
