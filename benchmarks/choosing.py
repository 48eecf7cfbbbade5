"""A score and a time for each choice in ``docs/choosing.md``: ``python -m benchmarks.choosing``.

Every third row is a test row. Times are processor time on one thread. With ``--write``, the tables
replace those on the page.
"""

import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from benchmarks.harness import duration, hardware, load_set
from labelgraph import (
    CRF,
    BinaryRelevance,
    LabelGraphClassifier,
    LabelPowerset,
    ProbabilisticClassifierChain,
    metrics,
)
from labelgraph._base.types import Array, Matrix

PAGE = Path(__file__).parents[1] / "docs" / "choosing.md"
DEFAULT, CHAIN, FULL = "LabelGraphClassifier()", "ProbabilisticClassifierChain()", 'CRF("full")'
MODELS: dict[str, Callable[[], Any]] = {
    DEFAULT: LabelGraphClassifier,
    "BinaryRelevance()": BinaryRelevance,
    CHAIN: ProbabilisticClassifierChain,
    'CRF("tree")': partial(CRF, "tree"),
    FULL: partial(CRF, "full"),
    "LabelPowerset()": LabelPowerset,
}
#: Each decision rule, and the metric that it aims at.
RULES = {
    "map": ("subset accuracy", metrics.subset_accuracy),
    "marginal": ("Hamming loss", metrics.hamming_loss),
    "f1_samples": ("example F1", metrics.samples_f1),
    "f1_micro": ("micro-F1", metrics.micro_f1),
    "f1_macro": ("macro-F1", metrics.macro_f1),
}
#: The engines that are asked for each model's best sets, and those asked for its marginals.
ENGINES = {
    CHAIN: (["auto", "greedy", "beam"], ["auto", "ancestral"]),
    FULL: (
        ["auto", "greedy", "beam", "loopy_bp"],
        ["auto", "mini_buckets", "tempering", "gibbs", "loopy_bp", "mean_field"],
    ),
}


@cache
def split(name: str) -> tuple[Matrix, Array, Matrix, Array]:
    X, Y = load_set(name)
    test = np.arange(len(Y)) % 3 == 0
    return X[~test], Y[~test], X[test], Y[test]


def timed(job: Callable[[], Any]) -> tuple[Any, float]:
    """Return the result and the least time of several runs; the first also loads kernels."""
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < 0.2:
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return result, min(times)


@cache
def fitted(model: str, name: str) -> tuple[Any, float]:
    return timed(lambda: MODELS[model]().fit(*split(name)[:2]))


@cache
def answer(model: str, name: str, rule: str | None, engine: str) -> tuple[Array, str]:
    """Return a rule's sets, or with no rule the marginals, and the time per row.

    A call that is in several tables is measured once, so that they agree.
    """
    own, X = fitted(model, name)[0], split(name)[2]
    method = own.predict_proba if rule is None else partial(own.predict, decision=rule)
    answers, seconds = timed(partial(method, X, engine=engine))
    return answers, duration(seconds / len(answers))


def score(rule: str, name: str, sets: Array) -> str:
    return f"{RULES[rule][1](split(name)[3], sets):.3f}"


def models() -> Iterator[Sequence[str]]:
    yield "set", "model", "subset accuracy", "micro-F1", "fit", "predict, per row"
    for name in "yeast", "enron":
        for spelled in MODELS:
            model, seconds = fitted(spelled, name)
            sets, speed = answer(spelled, name, "map", "auto")
            for_f1 = model.predict(split(name)[2], decision="f1_micro")
            scores = score("map", name, sets), score("f1_micro", name, for_f1)
            yield name, f"`{spelled}`", *scores, duration(seconds), speed


def rules() -> Iterator[Sequence[str]]:
    yield "`decision`", *(metric for metric, _ in RULES.values()), "predict, per row"
    for rule in RULES:
        sets, speed = answer(DEFAULT, "yeast", rule, "auto")
        yield f'`"{rule}"`', *(score(each, "yeast", sets) for each in RULES), speed


def best_sets() -> Iterator[Sequence[str]]:
    yield "model", "`engine`", "finds the best set", "subset accuracy", "predict, per row"
    for spelled, (engines, _) in ENGINES.items():
        model = fitted(spelled, "yeast")[0]
        exact = model.predict(split("yeast")[2], engine="exhaustive")
        for engine in engines:
            sets, speed = answer(spelled, "yeast", "map", engine)
            agreement = f"{metrics.subset_accuracy(exact, sets):.0%}"
            yield f"`{spelled}`", f'`"{engine}"`', agreement, score("map", "yeast", sets), speed


def marginals() -> Iterator[Sequence[str]]:
    yield "model", "`engine`", "mean error", "largest error", "`predict_proba`, per row"
    for spelled, (_, engines) in ENGINES.items():
        model = fitted(spelled, "yeast")[0]
        exact = model.predict_proba(split("yeast")[2], engine="exhaustive")
        for engine in engines:
            found, speed = answer(spelled, "yeast", None, engine)
            errors = abs(found - exact)
            summary = f"{errors.mean():.3f}", f"{errors.max():.3f}"
            yield f"`{spelled}`", f'`"{engine}"`', *summary, speed


def markdown(rows: Iterator[Sequence[str]]) -> str:
    header, *lines = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|---" * (header.count("|") - 1) + "|", *lines]) + "\n"


if __name__ == "__main__":
    print(hardware(), end="\n\n")
    warnings.simplefilter("ignore", ConvergenceWarning)  # the tables show what that costs
    page = PAGE.read_text("utf-8")
    for rows in models, rules, best_sets, marginals:
        with threadpool_limits(1):
            table = markdown(rows())
        print(table, flush=True)
        header = re.escape(table.partition("\n")[0])
        page, n_found = re.subn(rf"^{header}\n(\|.*\n)+", table, page, flags=re.MULTILINE)
        if n_found != 1:
            sys.exit(f"{PAGE.name} has {n_found} tables with that header, and must have one.")
    if "--write" in sys.argv:
        PAGE.write_text(page, "utf-8")
