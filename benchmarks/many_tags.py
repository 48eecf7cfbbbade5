"""The default model on very many labels: ``python -m benchmarks.many_tags [PART[:NAME,...] ...]``.

The parts are ``tib``, beside Omikuji; ``small``, on bibtex and delicious; ``generated``, with
100,000 labels and 500,000 rows, or a share of both, as in ``generated:0.1``; and ``switch``, which
sets the shortlist against the dense model where both can run. Names choose among a part's lines,
as in ``tib:auto,Bonsai`` or ``switch:cooking``. ``tib:PECOS`` runs only if it is named, and needs
``pip install --no-deps libpecos==1.2.8 scipy==1.13.1`` in a copy of the peers' environment.

Times are processor time on one thread, or wall time if LABELGRAPH_THREADS is above 1.
"""

import os
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import MultiLabelBinarizer
from threadpoolctl import threadpool_limits

from benchmarks.harness import THREADS, duration, hardware, load_set
from benchmarks.peers import run_peer
from benchmarks.timing import clock
from labelgraph import LabelGraphClassifier, save
from labelgraph._base.types import Array, Matrix

K = 5
COLUMNS = "P@1", "P@3", "P@5", "nDCG@5", "fit", "predict, per row"
SET_COLUMNS = "micro-F1", "exact match", "log-loss"
#: The best published P@1, on other splits of the same size.
PUBLISHED = {"bibtex": 0.651, "delicious": 0.696}


class Split(NamedTuple):
    X: Any
    Y: Matrix
    new_X: Any
    new_Y: Matrix
    #: How many labels each new row has, with those that training lacks.
    n_true: Array
    names: Array

    @classmethod
    def of(cls, X: Any, Y: Matrix, is_new: Array, names: Array) -> "Split":
        Y = sparse.csr_array(Y, dtype=np.int8)
        seen, n_true = np.flatnonzero(Y[~is_new].sum(axis=0)), Y[is_new].sum(axis=1)
        Y = Y[:, seen].sorted_indices()
        return cls(X[~is_new], Y[~is_new], X[is_new], Y[is_new], n_true, names[seen])

    @property
    def tags(self) -> list[list[Any]]:
        """The training rows' labels by name."""
        return [own.tolist() for own in np.split(self.names[self.Y.indices], self.Y.indptr[1:-1])]

    def validation(self, n_rows: int | None = None, n_labels: int | None = None) -> "Split":
        """Hold out a fifth of the training rows, or keep only so many, and the commonest labels."""
        labels = np.sort(np.argsort(-self.Y.sum(axis=0), kind="stable")[:n_labels])
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.Y[:, labels].sum(axis=1)))
        n_rows = n_rows or len(rows) * 4 // 5
        rows = rows[: n_rows + 3000]
        is_new = np.arange(len(rows)) >= n_rows
        return Split.of(self.X[rows], self.Y[rows][:, labels], is_new, self.names[labels])

    def places(self, model: LabelGraphClassifier) -> Array:
        """Return the column of Y for each of the model's labels."""
        return pd.Index(self.names).get_indexer(model.label_names_)

    def scores(self, best: Array, fit: float, predict: float) -> list[str]:
        """Return the cells of ``COLUMNS``, given the new rows' (m, K) best labels and the times."""
        hits = self.new_Y[np.arange(len(best))[:, None], best].toarray()
        gains = 1 / np.log2(np.arange(K) + 2)
        ndcg = np.mean(hits @ gains / gains.cumsum()[self.n_true.clip(1, K) - 1])
        values = hits[:, :1].mean(), hits[:, :3].mean(), hits.mean(), ndcg
        return [*(f"{own:.3f}" for own in values), duration(fit), duration(predict / len(best))]


def unnamed(n_labels: int) -> Array:
    return np.char.mod("#%d", np.arange(n_labels))


def texts(name: str) -> Split:
    table = pd.read_parquet(Path(os.environ["LABELGRAPH_DATA"], "text", f"{name}.parquet"))
    tags = MultiLabelBinarizer(sparse_output=True)
    Y, is_test = tags.fit_transform(table["tags"]), (table["split"] == "test").to_numpy()
    return Split.of(table["text"].to_numpy(object), Y, is_test, tags.classes_)


def numbers(name: str) -> Split:
    """As many rows are tested as in the published splits."""
    (X, Y), n_test = load_set(name), {"bibtex": 2515, "delicious": 3185}[name]
    is_test = np.random.default_rng(0).permutation(len(Y)) < n_test
    return Split.of(X, Y, is_test, unnamed(Y.shape[1]))


def as_dense(split: Split) -> Split:
    """Replace texts by 128 latent semantic dimensions, which stand in for embeddings."""
    words, svd = TfidfVectorizer(sublinear_tf=True, stop_words="english"), TruncatedSVD(128)
    X = svd.set_params(random_state=0).fit_transform(words.fit_transform(split.X))
    return split._replace(X=X, new_X=svd.transform(words.transform(split.new_X)))


def generate(share: float) -> Split:
    """Rows of 60 words. Each of a row's labels, drawn by Zipf's law, supplies some of its words."""
    n_rows, n_labels, n_words = int(505_000 * share), int(100_000 * share), int(300_000 * share)
    generator = np.random.default_rng(0)

    def zipf(count: int, shape: Any) -> Array:
        return (10 * (count / 10 + 1) ** generator.random(shape) - 10).astype(np.int32)

    labels = np.c_[generator.permutation(n_rows) % n_labels, zipf(n_labels, (n_rows, 2))]
    labels = np.c_[labels, labels[:, 1] ^ 1].clip(max=n_labels - 1)  # one label brings its partner
    typical = generator.integers(n_words, size=(n_labels, 20), dtype=np.int32)
    own = typical[labels[:, :3].repeat(4, axis=1), generator.integers(20, size=(n_rows, 12))]

    def indicators(columns: Array, width: int) -> Matrix:
        places = np.arange(n_rows, dtype=np.int32).repeat(columns.shape[1]), columns.ravel()
        return sparse.csr_array((np.ones(columns.size, np.float32), places), (n_rows, width))

    X, Y = (
        indicators(np.c_[own, zipf(n_words, (n_rows, 48))], n_words),
        indicators(labels, n_labels),
    )
    return Split.of(X, Y > 0, np.arange(n_rows) >= 500_000 * share, unnamed(n_labels))


class Forced(LabelGraphClassifier):
    """The default model, on a given side of its switch."""

    shortlists = True

    def _wants_shortlist(self, X: Matrix, Y: Matrix) -> bool:
        return self.shortlists


def forced(shortlists: bool) -> Forced:
    model = Forced()
    model.shortlists = shortlists
    return model


def fit_and_score(model: LabelGraphClassifier, split: Split) -> list[str]:
    """Return the cells of ``COLUMNS``. A small job first loads the kernels."""
    tags, small_job = split.tags, split.validation(300, 50)
    first = forced(model._wants_shortlist(split.X, split.Y))
    first.fit(small_job.X, small_job.tags).top_labels(small_job.X, K)
    with threadpool_limits(THREADS):
        start = clock()
        model.set_params(n_jobs=THREADS).fit(split.X, tags)
        fitted, best = clock(), model.top_labels(split.new_X, K)[0]
        seconds = fitted - start, clock() - fitted
    return split.scores(split.places(model)[best], *seconds)


def set_scores(model: LabelGraphClassifier, split: Split) -> list[str]:
    """Return the cells of ``SET_COLUMNS``, each under the decision rule that is meant for it."""
    truth, X = split.new_Y[:, split.places(model)], split.new_X
    sets = model.predict_sparse(X, decision="f1_micro")
    micro_f1 = 2 * (sets * truth).sum() / (sets.sum() + split.n_true.sum())
    sets = model.predict_sparse(X)
    is_exact = (abs(sets - truth).sum(axis=1) == 0) & (sets.sum(axis=1) == split.n_true)
    log_loss = -model.posterior(X).log_prob(truth if model.has_shortlist else truth.toarray())
    return [f"{micro_f1:.3f}", f"{is_exact.mean():.3f}", f"{log_loss.mean():.2f}"]


def peak_memory() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB"


def in_new_process(job: Callable[[Any], list[str]], argument: Any) -> list[str]:
    """So that the peak memory is this job's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, argument).result()


def ours_on_tib(graph: str) -> list[str]:
    split, model = texts("tib"), LabelGraphClassifier(graph=graph)
    cells = fit_and_score(model, split) + set_scores(model, split)
    with tempfile.TemporaryDirectory() as folder:
        save(model, path := Path(folder, "model.lg"))
        return [*cells, peak_memory(), f"{path.stat().st_size / 1e6:.0f} MB"]


def peer_on_tib(name: str) -> list[str]:
    split = texts("tib")
    Y = *(own.tolist() for own in (split.Y.data, split.Y.indices, split.Y.indptr)), split.Y.shape
    inputs = split.X.tolist(), Y, split.new_X.tolist()
    *seconds, best = run_peer("many_tags.top_labels", name, *inputs, K)
    return split.scores(np.array(best), *seconds) + [""] * (len(SET_COLUMNS) + 2)


def tib(names: Sequence[str]) -> Iterator[Sequence[str]]:
    yield "tib", *COLUMNS, *SET_COLUMNS, "peak memory", "file"
    yield "target", ".510", "", ".230", ".480", "Bonsai's", "a fifth", "", "", "", "4 GB", "300 MB"
    for name in names or ("auto", "independent", "Parabel", "Bonsai"):
        if name in ("auto", "independent"):
            yield f'graph="{name}"', *in_new_process(ours_on_tib, name)
        else:
            yield name if name == "PECOS" else f"Omikuji as {name}", *peer_on_tib(name)


def small(names: Sequence[str]) -> Iterator[Sequence[str]]:
    yield "set", "published P@1", "shortlist", *COLUMNS
    for name in names or PUBLISHED:
        cells = fit_and_score(model := LabelGraphClassifier(), numbers(name))
        yield name, f"{PUBLISHED[name]:.3f}", "yes" if model.has_shortlist else "no", *cells


def ours_on_generated(share: float) -> list[str]:
    cells = fit_and_score(LabelGraphClassifier(), split := generate(share))
    return [*(f"{own:,}" for own in split.Y.shape), *cells, peak_memory()]


def generated(shares: Sequence[str]) -> Iterator[Sequence[str]]:
    yield "rows", "labels", *COLUMNS, "peak memory"
    for share in shares or ["1"]:
        yield in_new_process(ours_on_generated, float(share))


#: The switch is a choice, so these are splits of the training rows.
NEAR_THE_SWITCH: dict[str, Callable[[], Split]] = {
    "bibtex": lambda: numbers("bibtex").validation(),
    "cooking": lambda: texts("cooking").validation(),
    "cooking-dense": lambda: as_dense(texts("cooking").validation(5000)),
    "delicious": lambda: numbers("delicious").validation(5000),
    "tib-400": lambda: texts("tib").validation(2000, 400),
    "tib-1000": lambda: texts("tib").validation(5000, 1000),
    "tib-3000": lambda: texts("tib").validation(3000, 3000),
}


def switch(names: Sequence[str]) -> Iterator[Sequence[str]]:
    yield "set", "rows", "labels", "model", *COLUMNS, *SET_COLUMNS
    for name in names or NEAR_THE_SWITCH:
        split = NEAR_THE_SWITCH[name]()
        for shortlists, kind in (False, "dense"), (True, "shortlist"):
            cells = fit_and_score(model := forced(shortlists), split) + set_scores(model, split)
            yield name, *(f"{own:,}" for own in split.Y.shape), kind, *cells


PARTS = {"tib": tib, "small": small, "generated": generated, "switch": switch}

if __name__ == "__main__":
    print(hardware())
    for argument in sys.argv[1:] or PARTS:
        part, _, chosen = argument.partition(":")
        for number, line in enumerate(PARTS[part](chosen.split(",") if chosen else [])):
            row = f"| {' | '.join(line)} |"
            print(row if number else f"\n{row}\n{'|---' * len(line)}|", flush=True)
