"""Every engine × query × kind of potential × condition, against brute force."""

from copy import deepcopy
from functools import cache
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from labelgraph import (
    Ancestral,
    Engine,
    EngineError,
    Exhaustive,
    Gibbs,
    MiniBuckets,
    Tempering,
    infer,
)
from labelgraph.inference import ENGINES, QUERIES
from labelgraph.inference.backends.verdict import JudgedSampler
from tests.inference.models import CONDITIONS, GENERAL_ENGINES, KINDS, N_ROWS, SETS, Truth, places

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

EXACT = 1e-8
#: The largest error in a probability, and in log Z or the entropy. Overlapping counts are the
#: worst case of belief propagation; test_approximations.py holds it to exact answers on trees.
TOLERANCES = {
    "ancestral": (0.06, 0.1),
    "gibbs": (0.06, None),
    "tempering": (0.04, 0.1),
    "mini_buckets": (0.06, 0.1),
    "loopy_bp": (0.4, 1.0),
    "mean_field": (0.45, 1.2),
    "auto": (EXACT, 0.15),  # the entropy of a large mixture may be sampled
}
#: How far below the best score an approximate search may stay on these small models.
REGRET = {"greedy": 4.0, "beam": 0.5, "loopy_bp": 4.0, "mean_field": 2.0}
TUNED = {
    "ancestral": Ancestral(4000),
    "gibbs": Gibbs(4000),
    "mini_buckets": MiniBuckets(2, 10000),
    "tempering": Tempering(8000),
}
#: With scores of ±1000, local methods stick in the wrong mode; they must still be well-formed.
LOCAL = {"gibbs", "loopy_bp", "mean_field", "greedy", "beam", "ancestral"}


def refusal_is_expected(engine, kind, condition):
    """The whole list of what each engine may refuse."""
    constraints = "constraints" in condition
    return {
        "viterbi": kind.split()[0] in ("full", "all", "cliques", "listed", "chain")
        or "chains" in kind,
        "support": kind != "listed",
        "mean_field": constraints or kind in ("listed", "tree with -inf"),
        "gibbs": condition.startswith("all") or kind == "listed",
        "pgmpy": "huge" in kind,
    }.get(engine.replace("forward_backward", "viterbi"), False)


@cache
def model_of(kind):
    return KINDS[kind](np.random.default_rng(list(KINDS).index(kind)))


@pytest.fixture
def shared_draws(monkeypatch):
    """Every query would draw the same samples again, so draw them once for each distribution."""
    estimate, drawn = JudgedSampler._estimates, {}

    def once(engine, potentials):
        if (key := potentials.score_sets(SETS[None]).tobytes()) not in drawn:
            drawn[key] = estimate(engine, potentials)
        return deepcopy(drawn[key])

    monkeypatch.setattr(JudgedSampler, "_estimates", once)


#: The ILP takes dozens of programs for each row. So it meets only the condition that holds all
#: the others, and none; a mixture, which takes most, only the first.
CASES = [
    (engine, kind, condition)
    for engine, kind, condition in product(["auto", *GENERAL_ENGINES], KINDS, CONDITIONS)
    if engine != "ilp"
    or condition.startswith("all")
    or (condition == "plain" and "mixture" not in kind)
]


@pytest.mark.usefixtures("shared_draws")
@pytest.mark.parametrize(("engine", "kind", "condition"), CASES)
def test_every_query(engine, kind, condition):
    model, (keywords, allowed) = model_of(kind), CONDITIONS[condition]
    truth = Truth(model, allowed)
    if refusal_is_expected(engine, kind, condition):
        with pytest.raises(EngineError, match=r"These can: 'auto', .*'exhaustive'"):
            infer(model.potentials, engine, **keywords)
        return
    posterior = infer(model.potentials, TUNED.get(engine, engine), **keywords)
    for query in QUERIES:
        if engine != "auto" and not ENGINES[engine]().answers(query):
            with pytest.raises(EngineError, match=f"cannot answer '{query}'"):
                posterior.engine_for(query)
        elif not ("mixture" in kind and query == "entropy" and engine == "mean_field"):
            exact = posterior.is_exact(query)
            loose = "huge" in kind and engine in LOCAL and not exact
            loose |= "huge" in kind and not posterior.converged(query).all()
            CHECKS[query](posterior, truth, query, engine, exact, loose)
            if engine == "auto" or (ENGINES[engine].exact or engine == "support"):
                assert exact or ("mixture" in kind and query == "entropy")


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_bounds_on_log_z_hold(kind, condition):
    model, (keywords, allowed) = model_of(kind), CONDITIONS[condition]
    truth = Truth(model, allowed).log_partition
    for engine in MiniBuckets(1, 1, max_iter=1), MiniBuckets(1, 50), MiniBuckets(2, 50):
        lower, upper = infer(model.potentials, engine, **keywords).log_partition_bounds()
        assert (lower <= truth + EXACT).all() and (truth <= upper + EXACT).all()
    for engine in "auto", MiniBuckets(10, 10):
        for bound in infer(model.potentials, engine, **keywords).log_partition_bounds():
            assert_allclose(bound, truth, atol=EXACT, rtol=0)


class OnlyTheBest(Engine):
    exact = True

    def map(self, potentials):
        return Exhaustive().map(potentials)


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("kind", ["mixture of chains", "mixture of trees"])
def test_an_exact_map_is_enough_for_a_mixture(kind, condition):
    model, (keywords, allowed) = model_of(kind), CONDITIONS[condition]
    posterior = infer(model.potentials, OnlyTheBest(), **keywords)
    assert_array_equal(posterior.map(), Truth(model, allowed).map)
    assert posterior.is_exact("map")


def check_map(posterior, truth, query, engine, exact, loose):
    sets = posterior.map()
    if exact:
        assert_array_equal(sets, truth.map)
    regret = truth.scores.max(axis=1) - truth.scores[np.arange(N_ROWS), places(sets)]
    assert regret.max() < (np.inf if loose else REGRET.get(engine, EXACT))


def check_top_k(posterior, truth, query, engine, exact, loose):
    k = 2 if engine in ("ilp", "pgmpy") else len(SETS) + 2
    sets, probabilities = posterior.top_k(k)
    assert np.isfinite(np.take_along_axis(truth.scores, places(sets), axis=1)).all()
    ranking = truth.ranking[:, :k]
    possible = np.isfinite(np.take_along_axis(truth.scores, ranking, axis=1))
    # A beam that is wider than the number of sets drops none, so it is held to the same answer.
    assert_array_equal(places(sets)[:, : len(SETS)][possible], ranking[possible])
    expected = np.take_along_axis(truth.probabilities, ranking, axis=1)
    assert_allclose(probabilities[:, : len(SETS)], expected, atol=EXACT)
    assert not probabilities[:, len(SETS) :].any()


def check_probabilities(posterior, truth, query, engine, exact, loose):
    value = getattr(posterior, query)()
    assert (value >= 0).all() and (value <= 1 + EXACT).all()
    if not loose:
        tolerance = EXACT if exact else TOLERANCES[engine][0]
        assert_allclose(value, getattr(truth, query), atol=tolerance, rtol=0)


def check_logarithm(posterior, truth, query, engine, exact, loose):
    value = getattr(posterior, query)()
    assert np.isfinite(value).all()
    if loose:
        return
    tolerance = EXACT if exact else TOLERANCES.get(engine, TOLERANCES["auto"])[1]
    assert_allclose(value, getattr(truth, query), atol=tolerance, rtol=0)
    if query == "log_partition":
        some = np.arange(N_ROWS) * 11
        expected = truth.log_probs[np.arange(N_ROWS), some]
        assert_allclose(posterior.log_prob(SETS[some]), expected, atol=tolerance, rtol=0)


def check_sample(posterior, truth, query, engine, exact, loose):
    drawn = places(posterior.sample(1500, random_state=1))
    assert np.isfinite(np.take_along_axis(truth.scores, drawn, axis=1)).all()
    shares = np.array([np.bincount(row, minlength=len(SETS)) for row in drawn]) / drawn.shape[1]
    if not loose:
        assert_allclose(shares, truth.probabilities, atol=0.06)


CHECKS = {
    "map": check_map,
    "top_k": check_top_k,
    "marginals": check_probabilities,
    "pair_marginals": check_probabilities,
    "size_marginals": check_probabilities,
    "log_partition": check_logarithm,
    "entropy": check_logarithm,
    "sample": check_sample,
}
