import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from labelgraph import LabelGraph, Potentials, from_pgmpy, infer, read_uai, to_pgmpy, write_uai
from labelgraph.interop import uai, uai_words
from labelgraph.interop.pgmpy_models import load_pgmpy
from labelgraph.labels.sets import all_sets
from tests.inference.models import CONDITIONS, KINDS, Truth

PAIR = "MARKOV\n2\n2 2\n2\n1 0\n2 1 0\n\n2\n1 10\n\n4\n1 2\n0 4\n"


def scores(potentials):
    return potentials.score_sets(all_sets(potentials.n_labels)[None])[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.uai"


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_keeps_its_scores(kind, condition, path):
    model, (keywords, allowed) = KINDS[kind](np.random.default_rng(0)), CONDITIONS[condition]
    write_uai(model.potentials.given(**keywords), path, row=-1)
    directed = kind in ("chain", "directed tree", "chain of classifiers") and condition == "plain"
    assert path.read_text().split()[0] == ("BAYES" if directed else "MARKOV")
    assert_allclose(scores(read_uai(path)), Truth(model, allowed).scores[-1], atol=1e-9)


@given(st.lists(st.floats(-5000, 5000) | st.just(-np.inf), min_size=6, max_size=6))
def test_written_weights_are_floats_and_zero_only_where_forbidden(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "drawn.uai"
    potentials = Potentials.pairwise(LabelGraph.full(3), [values[:3]], values[3:])
    write_uai(potentials, path)
    weights = np.array(path.read_text().split("\n\n", 1)[1].split(), float)
    assert np.isfinite(weights).all() and weights.all() == np.isfinite(values).all()
    assert_allclose(scores(read_uai(path)), scores(potentials), atol=1e-9)


def test_a_bayesian_file_has_the_child_last_and_changing_fastest(path):
    graph = LabelGraph.from_edges(2, [(1, 0)], directed=True)
    write_uai(Potentials.directed(graph, [[0.0, np.log(4)]], [np.log(3)]), path)
    numbers = [2, 2, 2, 2, 2, 1, 0, 1, 1, 4, 0.5, 0.5, 0.25, 0.75, 2, 0.2, 0.8]
    assert_allclose(np.array(path.read_text().split()[1:], float), numbers)
    assert read_uai(path).graph == graph


@pytest.mark.parametrize(
    "text",
    [
        PAIR,
        " ".join(PAIR.split()).lower(),
        "\ufeff" + PAIR.replace("\n", "\r\n").replace(" ", "\t"),
        PAIR.replace("\n", " # 3 4\n").replace("10", "1.0E+01#ten"),
    ],
)
def test_a_file_worked_by_hand(text, path):
    path.write_bytes(text.encode())
    potentials = read_uai(path, labels=["a", "b"])
    assert potentials.graph.labels == ("a", "b")
    assert_allclose(np.exp(scores(potentials)), [1, 0, 20, 40])


def test_constants_bare_variables_and_weights_beyond_floats(path):
    path.write_text("MARKOV 2 2 2 2 0 1 1 1 5 2 1e-900 1e900")
    assert_allclose(scores(read_uai(path)), np.log(5) + np.log(10) * np.array([-900, 900] * 2))
    path.write_text("MARKOV 3 2 2 2 0")
    assert_allclose(infer(read_uai(path)).log_partition(), np.log(8))


def test_a_file_that_lacks_any_of_its_last_words_is_refused(path):
    words = PAIR.split()
    for count in range(len(words)):
        path.write_text(" ".join(words[:count]))
        with pytest.raises(ValueError, match=r"model\.uai.*ends early"):
            read_uai(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2 0 1", "not MARKOV or BAYES"),
        ("MARKOV 3 2 3 1 0", "do not: 1, 2"),
        ("MARKOV 1.5", "not a whole number"),
        ("MARKOV 99999999999", "past the limit"),
        ("MARKOV 1 2 1 40", "past the limit of 20"),
        ("MARKOV 20" + " 2" * 20 + " 5" + f" 20 {' '.join(map(str, range(20)))}" * 5, "entries"),
        ("MARKOV 1 2 1 1 1", "distinct variables below 1"),
        ("MARKOV 1 2 1 2 0 0", "distinct variables"),
        ("MARKOV 1 2 1 1 0 3 1 1 1", "needs 2 weights"),
        *((f"MARKOV 1 2 1 1 0 2 1 {w}", f"'{w}' in table 0") for w in ["-1", "nan", "inf", "0,5"]),
        (PAIR + "7", "follows the last table"),
        ("BAYES 2 2 2 1 1 0 2 .5 .5", "one table for each variable; see 1"),
        ("BAYES 2 2 2 2 2 0 1 2 1 0" + " 4 .5 .5 .5 .5" * 2, "cycle"),
    ],
)
def test_a_bad_file_is_refused(text, message, path):
    path.write_text(text)
    with pytest.raises(ValueError, match=message):
        read_uai(path)


def test_a_file_past_the_size_limit_is_refused(path):
    with path.open("wb") as file:
        file.truncate(uai_words.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 128 MB"):
        read_uai(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full_disk(*arguments):
        yield "MARKOV\n"
        raise OSError("No space left")

    path.write_text(PAIR)
    with pytest.raises(ValueError, match="too extreme"):
        write_uai(Potentials.pairwise(LabelGraph.independent(1), [[-1e30]]), path)
    monkeypatch.setattr(uai, "_lines", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_uai(Potentials.pairwise(LabelGraph.independent(1), [[0.0]]), path)
    assert path.read_text() == PAIR and list(path.parent.iterdir()) == [path]


def test_pgmpy_reads_our_small_and_large_weights(path):
    load_pgmpy()
    from pgmpy.readwrite import UAIReader

    potentials = Potentials.pairwise(LabelGraph.full(3), [[-12.0, 40.0, -300.0]], [1, -41, 299])
    write_uai(potentials, path)
    copy = from_pgmpy(UAIReader(str(path)).get_model())
    sets = all_sets(3)[:, [int(name[-1]) for name in copy.graph.labels]]
    assert_allclose(copy.score_sets(sets[None])[0], scores(potentials), atol=1e-9)


def test_a_bayesian_file_from_pgmpy_is_refused(path):
    graph = LabelGraph.chain(["a", "b"], directed=True)
    network = to_pgmpy(Potentials.directed(graph, [[0.0, -2.0]], [1.0]))
    from pgmpy.readwrite import UAIWriter

    path.write_text(str(UAIWriter(network)))
    with pytest.raises(ValueError, match=r"table 1 do not sum to 1, but to 1\.612.*from_pgmpy"):
        read_uai(path)


def test_a_bayesian_file_may_be_rounded_or_have_evidence_multiplied_in(path):
    path.write_text("BAYES 2 2 2 2 1 0 2 0 1 2 .334 .667 4 0 0 .1 .4")
    posterior = infer(read_uai(path))
    assert_allclose(posterior.marginals(), [[1, 0.8]])
    assert_allclose(posterior.log_partition(), np.log(0.667 * 0.5))
