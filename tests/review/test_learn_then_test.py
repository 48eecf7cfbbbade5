"""The guarantees, by simulation from sources whose true precision is known at every threshold."""

import numpy as np
import pytest
from scipy.stats import binom

from labelgraph.review.learn_then_test import certify_rows, certify_tags, fewest_rows

GRID = np.linspace(0.0005, 0.9995, 1000)
#: By name: equally likely scores, and the probability that a row with each is right.
SOURCES = {
    "calibrated": (GRID**0.3, GRID**0.3),
    "just short": (GRID, np.full(1000, 0.79)),
    "overconfident": (GRID**0.02, GRID**0.3),
    "underconfident": (GRID / 10, GRID**0.3),
    "wavy": (GRID, 0.8 - 0.19 * np.sin(40 * GRID)),
    "ties": (np.ceil(4 * GRID) / 4, np.interp(GRID, [0, 1], [0.6, 0.95])),
    "one score": (np.ones(1000), np.full(1000, 0.79)),
}


def outcomes(source, certify, n_rows, n_runs, n_tags=0):
    """Return the true precision and the share accepted, for each run that accepts anything."""
    (scores, rates), rng, found = SOURCES[source], np.random.default_rng(0), []
    for _ in range(n_runs):
        rows = rng.integers(1000, size=n_rows)
        right = rng.random(n_rows) < rates[rows]
        order = np.argsort(~right)  # a file that is sorted must not help
        given = scores[rows][order], right[order]
        if n_tags:  # the worst case: a row's tags are right or wrong together
            given = (np.tile(each[:, None], n_tags) for each in given)
        is_accepted = scores >= certify(*given, 0.8, 0.1).threshold
        if is_accepted.any():
            found.append((rates[is_accepted].mean(), is_accepted.mean()))
    return np.reshape(found, (-1, 2)).T


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("n_rows", [25, 300])
def test_the_precision_of_rows_fails_no_more_often_than_the_risk(source, n_rows):
    precisions, _ = outcomes(source, certify_rows, n_rows, 300)
    assert np.sum(precisions < 0.8) <= binom.ppf(0.99, 300, 0.1)


@pytest.mark.parametrize("source", ["calibrated", "just short"])
def test_the_precision_of_tags_holds_when_they_err_together(source):
    precisions, _ = outcomes(source, certify_tags, 200, 30, n_tags=6)
    assert np.sum(precisions < 0.8) <= binom.ppf(0.99, 30, 0.1)


@pytest.mark.parametrize("source", ["calibrated", "overconfident", "underconfident"])
def test_most_of_what_could_be_accepted_is(source):
    rates = SOURCES[source][1][::-1]
    best = np.mean(np.cumsum(rates) >= 0.8 * np.arange(1, 1001))
    assert outcomes(source, certify_rows, 1000, 20)[1].sum() / 20 > 0.85 * best


def test_most_tags_that_could_be_accepted_are():
    assert outcomes("calibrated", certify_tags, 1000, 5, n_tags=2)[1].sum() / 5 > 0.7


def test_errors_at_the_very_top_do_not_end_the_search():
    right = np.arange(1000) >= 10
    assert certify_rows(np.linspace(1, 0.5, 1000), right, 0.9, 0.05).threshold == 0


def test_the_fewest_rows_are_just_enough():
    assert fewest_rows(0.9, 0.05) == 29
    assert 0.9**29 < 0.05 < 0.9**28
    assert certify_rows(np.linspace(0.5, 1, 29), np.ones(29, bool), 0.9, 0.05).threshold == 0


@pytest.mark.parametrize(("certify", "shape"), [(certify_rows, -1), (certify_tags, (-1, 1))])
def test_the_rows_that_are_asked_for_suffice(certify, shape):
    def run(n_rows, one_in):
        scores, right = np.full(n_rows, 0.95), np.arange(n_rows) % one_in > 0
        return certify(scores.reshape(shape), right.reshape(shape), 0.9, 0.05)

    few = run(60, 20)
    assert few.threshold == np.inf
    assert 60 < few.rows_needed < 1000
    assert run(few.rows_needed, 20).threshold <= 0.95
    assert run(60, 5) == (np.inf, None)
