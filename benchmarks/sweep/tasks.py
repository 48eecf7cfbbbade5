"""Whole tasks with the default model, on generated texts: flat, in a taxonomy, and very many tags.

The yardstick is scikit-learn's hashing of the same texts' words.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

import labelgraph as lg
from benchmarks.sweep.measuring import PREDICTION_ROWS, TRAINING_ROWS, Job, Work
from labelgraph._base.types import Array, Matrix

N_ROWS, N_TRAINING = 100_000, 3000
#: By name: the number of labels, and how many children a node of the taxonomy has.
CORPORA = {
    "texts, 30 labels": (30, 0),
    "texts, a taxonomy of 200": (200, 6),
    "texts, 20,000 labels": (20_000, 0),
    "texts, a taxonomy of 20,000": (20_000, 12),
}


class Corpus(NamedTuple):
    texts: Array
    Y: Matrix
    hierarchy: dict[int, list[int]] | None

    def rows(self, n_rows: int, first: int = 0) -> tuple[Array, Matrix]:
        rows = first + np.arange(n_rows) % (N_ROWS - first)
        return self.texts[rows], self.Y[rows]

    def model(self) -> lg.LabelGraphClassifier:
        return lg.LabelGraphClassifier(hierarchy=self.hierarchy)


@cache
def corpus(name: str) -> Corpus:
    """A row has up to three tags, two of them neighbours, and 20 words, of which six tell."""
    (n_labels, n_children), rng = CORPORA[name], np.random.default_rng(0)
    tags = (n_labels ** rng.random((N_ROWS, 3))).astype(int) - 1
    tags[:, 1] = tags[:, 0] + 1
    words = (50_000 ** rng.random((N_ROWS, 20))).astype(int)
    words[:, :6] = 50_000 + 4 * tags.repeat(2, axis=1) + rng.integers(4, size=(N_ROWS, 6))
    letters = rng.integers(ord("a"), ord("z") + 1, (words.max() + 1, 7), np.uint8)
    letters[:, -1] = ord(" ")
    texts = letters[rng.permuted(words, axis=1)].reshape(N_ROWS, -1).view("S140")[:, 0]
    rows, slots = np.nonzero(rng.random(tags.shape) < [1, 0.4, 0.6])
    Y = sparse.csr_array((np.ones(len(rows), bool), (rows, tags[rows, slots])), (N_ROWS, n_labels))
    below = {} if not n_children else dict(enumerate(_families(n_labels, n_children)))
    return Corpus(texts.astype(str).astype(object), Y.astype(np.int8), below or None)


def _families(n_labels: int, n_children: int) -> list[list[int]]:
    starts = range(n_children, n_labels, n_children)
    return [list(range(start, min(start + n_children, n_labels))) for start in starts]


@cache
def fitted(name: str) -> lg.LabelGraphClassifier:
    return corpus(name).model().fit(*corpus(name).rows(N_TRAINING))


def _held_out_scores(model: Any, *_: Any) -> object:
    model._held_out_truth_._tables.clear()
    return model.held_out_scores_


def _conditioned(model: Any, X: Array, _: Matrix) -> object:
    constraints = [lg.Implies(1, 2), lg.Excludes(3, 4), lg.AtMost(8)]
    return model.predict_sparse(X, evidence={0: 1}, constraints=constraints)


#: Each takes the fitted model, texts that it has not seen, and their labels.
Task = Callable[[Any, Array, Matrix], object]
BY_ROW: dict[str, Task] = {
    "predict_labels": lambda model, X, _: model.predict_labels(X),
    "predict, conditioned": _conditioned,
    "predict by f1_micro": lambda model, X, _: model.predict_sparse(X, decision="f1_micro"),
    "top_labels": lambda model, X, _: model.top_labels(X, 5),
    "the five best sets": lambda model, X, _: model.posterior(X).top_k_sparse(5),
}
ON_LABELLED: dict[str, Task] = {
    "evaluate": lambda model, X, Y: lg.evaluate(model, X, Y),
    "suggest_constraints": lambda _, X, Y: lg.suggest_constraints(Y),
    "AutoAccept": lambda model, X, Y: lg.AutoAccept(model, 0.7, unit="tags").fit(X, Y),
    "ConformalSets": lambda model, X, Y: lg.ConformalSets(model, 0.2).fit(X, Y),
}
ONCE: dict[str, Task] = {
    "held_out_scores_": _held_out_scores,
    "couplings": lambda model, *_: model.couplings(),
    "explain": lambda model, X, _: lg.explain(model, X[0]),
}


def _task(task: Task, name: str, n_rows: int) -> Work:
    return partial(task, fitted(name), *corpus(name).rows(n_rows, N_TRAINING))


def _training(task: Callable[..., object], name: str, n_rows: int) -> Work:
    return partial(task, corpus(name).model(), *corpus(name).rows(n_rows))


def _hashing(name: str, n_rows: int) -> Work:
    return partial(HashingVectorizer().transform, corpus(name).rows(n_rows)[0])


def task_jobs(folder: Path) -> Iterator[Job]:
    def reopened(model: Any, *_: Any) -> object:
        lg.save(model, folder / "task.lg")
        return lg.load(folder / "task.lg")

    def reported(model: Any, X: Array, Y: Matrix) -> object:
        return lg.report(model, X, Y, folder / "task.html")

    training = {
        "fit": lg.LabelGraphClassifier.fit,
        "find_label_issues": lambda model, X, Y: lg.find_label_issues(X, Y, model),
    }
    groups = [
        (_training, training, TRAINING_ROWS),
        (_task, BY_ROW, PREDICTION_ROWS),
        (_task, ON_LABELLED | {"report": reported}, TRAINING_ROWS),
        (_task, ONCE | {"save and load": reopened}, (1,)),
    ]
    for name in CORPORA:
        for prepare, tasks, ladder in groups:
            yardstick = partial(_hashing, name) if len(ladder) > 1 else None
            for job, task in tasks.items():
                yield Job("task", job, name, partial(prepare, task, name), yardstick, ladder)
