"""Exact inference beside its peers: ``python -m benchmarks.inference``."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import networkx
import numpy as np
import pycrfsuite
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain

from benchmarks.harness import Row, best_time, load_set, print_table
from benchmarks.peers import time_peer
from labelgraph import (
    AtMost,
    BinaryRelevance,
    LabelGraph,
    Potentials,
    ProbabilisticClassifierChain,
    infer,
)

#: The slow peers are timed on this many rows.
FEW = 200


def against_dacaf() -> Iterator[Row]:
    X, Y = load_set("yeast")
    same_links = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    model = ProbabilisticClassifierChain(same_links).fit(X, Y)
    for job, ours, rule, target in [
        ("mode", model.predict, "predict_subset", 10_000),
        ("marginals", model.predict_proba, "marginals", 50),
        ("F1 decisions", partial(model.predict, decision="f1_samples"), "predict_fmeasure", 50),
    ]:
        seconds, answer = time_peer("inference.chain_rule", rule, X, Y.astype(int), X[:FEW])
        assert_allclose(ours(X[:FEW]), answer, atol=1e-6)
        per_row = best_time(partial(ours, X)) / len(X)
        yield Row(f"exact PCC {job}, yeast", per_row, seconds / FEW, target, "dacaf-mlc")


def against_greedy_chain() -> Iterator[Row]:
    for name in "yeast", "tmc2007-500", "medical", "enron", "bibtex":
        X, Y = load_set(name)
        test = np.arange(len(Y)) % 3 == 0
        Y = Y[:, np.ptp(Y[~test], axis=0) > 0]  # the peer cannot fit a constant label
        peer = ClassifierChain(LogisticRegression(max_iter=1000)).fit(X[~test], Y[~test])
        model = ProbabilisticClassifierChain(LogisticRegression(max_iter=1000))
        X, posterior = X[test], model.fit(X[~test], Y[~test]).posterior(X[test])
        assert posterior.is_exact("map")
        gains = posterior.log_prob(model.predict(X)) - posterior.log_prob(peer.predict(X))
        assert gains.min() > -1e-9
        times = (best_time(partial(side.predict, X)) / test.sum() for side in (model, peer))
        note = f"scikit-learn's greedy chain misses the mode in {np.mean(gains > 1e-9):.0%} of rows"
        yield Row(f"exact PCC mode, {name} ({Y.shape[1]} labels)", *times, 5, note)


def against_crfsuite() -> Iterator[Row]:
    X, Y = load_set("yeast")
    logits, n_labels = BinaryRelevance().fit(X, Y).potentials(X).unary, Y.shape[1]
    sequences = [pycrfsuite.ItemSequence([{"z": z} for z in row]) for row in logits.tolist()]
    trainer = pycrfsuite.Trainer(params={"feature.minfreq": -1e30}, verbose=False)
    for sequence, labels in zip(sequences, Y.astype(str).tolist(), strict=True):
        trainer.append(sequence, labels)
    with tempfile.TemporaryDirectory() as folder:
        trainer.train(path := str(Path(folder, "chain.crfsuite")))
        (tagger := pycrfsuite.Tagger()).open(path)
        states, moves = tagger.info().state_features, tagger.info().transitions
        peer = best_time(lambda: [tagger.tag(sequence) for sequence in sequences])
        tagged = np.array([tagger.tag(sequence) for sequence in sequences], int)
    unary = (states["z", "1"] - states["z", "0"]) * logits
    unary[:, :-1] += moves["1", "0"] - moves["0", "0"]
    unary[:, 1:] += moves["0", "1"] - moves["0", "0"]
    weight = moves["1", "1"] + moves["0", "0"] - moves["0", "1"] - moves["1", "0"]
    chain = Potentials.pairwise(LabelGraph.chain(n_labels), unary, np.full(n_labels - 1, weight))
    assert_allclose(chain.score(infer(chain, "viterbi").map()), chain.score(tagged), atol=1e-4)
    ours = best_time(lambda: infer(chain, "viterbi").map())
    yield Row("Viterbi, 14 labels", ours / len(Y), peer / len(Y), 20, "CRFsuite")


def random_field(graph: networkx.Graph, n_rows: int) -> Potentials:
    rng = np.random.default_rng(0)
    labels = LabelGraph.from_networkx(networkx.convert_node_labels_to_integers(graph))
    unary = rng.normal(-1, 2, (n_rows, labels.n_labels))
    return Potentials.pairwise(labels, unary, rng.normal(0, 1, len(labels.edges)))


def against_pyagrum() -> Iterator[Row]:
    for down, across, target in (5, 6, 100), (5, 20, None):
        field = random_field(networkx.grid_2d_graph(down, across), 2000)
        arguments = field.unary[:FEW], field.pairs.tolist(), field.weights
        seconds, answer = time_peer("inference.field_marginals", *arguments)
        marginals = infer(field, "junction_tree").marginals
        assert_allclose(marginals()[:FEW], answer, atol=1e-9)
        job = f"junction-tree marginals, {down} × {across} grid"
        yield Row(job, best_time(marginals) / field.n_rows, seconds / FEW, target, "pyAgrum")


def against_toulbar2() -> Iterator[Row]:
    for job, graph, at_most, engines in [
        ("5 × 6 grid", networkx.grid_2d_graph(5, 6), None, "junction_tree branch_and_bound ilp"),
        ("5 × 20 grid, AtMost(5)", networkx.grid_2d_graph(5, 20), 5, "junction_tree ilp"),
        ("100 labels, 400 edges", networkx.gnm_random_graph(100, 400, seed=0), None, "ilp"),
    ]:
        field = random_field(graph, 20)
        arguments = field.unary, field.pairs, field.weights, at_most
        seconds, answer = time_peer("inference.best_sets", *arguments)
        rules = None if at_most is None else [AtMost(at_most)]
        for engine in engines.split():
            assert_array_equal(infer(field, engine, constraints=rules).map(), answer)
        posterior = infer(field, constraints=rules)
        assert_array_equal(posterior.map(), answer)
        note = f"toulbar2; the same sets from auto, {engines.replace(' ', ', ')}"
        yield Row(f"exact MAP, {job}", best_time(posterior.map) / 20, seconds / 20, None, note)


COMPARISONS = (
    against_dacaf,
    against_greedy_chain,
    against_crfsuite,
    against_pyagrum,
    against_toulbar2,
)


def measure() -> Iterator[Row]:
    """Yield times for one row of a batch."""
    for comparison in COMPARISONS:
        yield from comparison()


if __name__ == "__main__":
    print_table(measure())
