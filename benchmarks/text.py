"""The default model on raw text, beside its peers.

    python -m benchmarks.text [quality] [ablation] [errors] [speed] [scaling] [--sets cooking ...]

Each cell is micro-F1 / macro-F1 / subset accuracy on the set's own test rows, from one fit, under
``"f1_micro"``, ``"f1_macro"`` and ``"map"``. A peer's thresholds are tuned for each metric on a
fifth of the training rows, and it is then refitted on all of them. Times are CPU time on one core.

The columns with embeddings need the ``encoder`` extra, and download models; ``--encoder none``
leaves them out. Their times include that of encoding the training rows.
"""

import argparse
import os
import re
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from benchmarks.embedding_cache import encoded
from benchmarks.harness import duration, hardware
from benchmarks.peers import run_peer
from labelgraph import LabelGraphClassifier
from labelgraph._base.types import Array
from labelgraph.preprocessing import ngrams, speller

#: With no download: micro-F1, macro-F1 and subset accuracy.
TARGETS = {
    "goemotions": (0.595, 0.510, 0.515),
    "reuters": (0.895, 0.630, 0.860),
    "cooking": (0.595, 0.440, 0.185),
    "netflix": (0.520, 0.385, 0.240),
    "nlupp-banking": (0.760, 0.750, 0.360),
    "brighter-deu": (0.610, 0.530, 0.420),
}
ENCODER_TARGETS = {
    "goemotions": (0.605, 0.535, 0.530),
    "reuters": (0.905, 0.660, 0.870),
    "cooking": (0.610, 0.460, 0.195),
    "netflix": (0.555, 0.430, 0.275),
    "nlupp-banking": (0.810, 0.790, 0.450),
    "brighter-deu": (0.660, 0.600, 0.460),
}
#: The encoder for English, and for other languages.
RECOMMENDED = "intfloat/e5-small-v2", "paraphrase-multilingual-mpnet-base-v2"
MINILM = "all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"
NOT_ENGLISH = {"brighter-deu"}
DECISIONS = "f1_micro", "f1_macro", "map"
#: A label with fewer examples among the tuning rows shares one threshold with the others.
OWN_THRESHOLD = 10

#: From training texts, their labels and further texts to (m, L) scores of those.
Scorer = Callable[[Array, Array, Array], Array]


class Split(NamedTuple):
    texts: Array
    Y: pd.DataFrame
    test_texts: Array
    test_Y: Array


class Result(NamedTuple):
    metrics: tuple[float, ...]
    seconds: float | None = None

    def __str__(self) -> str:
        cell = "/".join(f"{value:.3f}".removeprefix("0") for value in self.metrics)
        return cell if self.seconds is None else f"{cell} ({duration(self.seconds)})"


@cache
def load(name: str) -> Split:
    """Read a set from ``$LABELGRAPH_DATA``. Its labels are those of both parts."""
    if not os.environ.get("LABELGRAPH_DATA"):
        raise SystemExit("Set LABELGRAPH_DATA to the folder that holds text/<name>.parquet.")
    folder = Path(os.environ["LABELGRAPH_DATA"])
    if name == "goemotions":
        stem = folder / "files" / "tables" / name
        names = Path(f"{stem}-labels.txt").read_text().split()
        read = partial(pd.read_csv, sep="\t", names=["text", "tags", "id"], dtype=str)
        table = pd.concat(read(f"{stem}-{s}.tsv").assign(split=s) for s in ("train", "test"))
        table["tags"] = [[names[int(tag)] for tag in tags.split(",")] for tags in table["tags"]]
    else:
        table = pd.read_parquet(folder / "text" / f"{name}.parquet")
    binarizer, texts = MultiLabelBinarizer(), table["text"].to_numpy(object)
    Y = binarizer.fit_transform(table["tags"]).astype(np.int8)
    train, test = (np.asarray(table["split"] == part) for part in ("train", "test"))
    return Split(
        texts[train], pd.DataFrame(Y[train], columns=binarizer.classes_), texts[test], Y[test]
    )


def timed(job: Callable[[], Any]) -> tuple[Any, float]:
    """Return a job's result and its CPU time, with that of any process that it waited for."""
    start = time.process_time() + sum(os.times()[2:4])
    return job(), time.process_time() + sum(os.times()[2:4]) - start


def metrics(Y: Array, micro: Array, macro: Array, exact: Array) -> tuple[float, ...]:
    f1 = partial(f1_score, Y, zero_division=0)
    return f1(micro, average="micro"), f1(macro, average="macro"), accuracy_score(Y, exact)


@cache
def ours(name: str, names: bool = True, characters: bool = True, **settings: Any) -> Result:
    texts, Y, test_texts, test_Y = load(name)
    model = LabelGraphClassifier(n_jobs=1, **settings)
    with nullcontext() if characters else mock.patch.object(ngrams, "MAX_CHARACTERS", 0):
        seconds = timed(partial(model.fit, texts, Y if names else Y.to_numpy()))[1]
        sets = [model.predict(test_texts, decision=decision) for decision in DECISIONS]
    return Result(metrics(test_Y, *sets), seconds)


@cache
def with_encoder(encoder: str, name: str) -> Result:
    split = load(name)
    encoder = RECOMMENDED[name in NOT_ENGLISH] if encoder == "recommended" else encoder
    known, seconds = encoded(encoder, name, split.texts, split.test_texts)
    known(["warm up"], known.prompt)  # opens the encoder, which the labels' names will need
    result = ours.__wrapped__(name, encoder=known)  # a cache would keep the embeddings
    return Result(result.metrics, (result.seconds or 0.0) + seconds)


def svm() -> Any:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    return make_pipeline(words, OneVsRestClassifier(LinearSVC()))


def svm_scores(texts: Array, Y: Array, asked: Array) -> Array:
    return _decisions(svm(), texts, Y, asked)


def _decisions(model: Any, X: Array, Y: Array, asked: Array) -> Array:
    with warnings.catch_warnings(action="ignore"):  # of labels that the rows lack
        # Given hundreds of labels as int8, OneVsRestClassifier scores no better than guessing.
        scores = model.fit(X, Y.astype(np.int64)).decision_function(asked)
    return np.where(Y.any(axis=0), scores, scores.min())


def fasttext_scores(texts: Array, Y: Array, asked: Array) -> Array:
    return np.array(run_peer("text.fasttext_scores", list(texts), Y.tolist(), list(asked)))


def on_minilm(name: str) -> tuple[Scorer, float]:
    """Return logistic regression on a set's embeddings, and the time of encoding its training rows.

    The peer gets our encoding, which is quicker than the library's default.
    """
    split, encoder = load(name), MINILM[name in NOT_ENGLISH]
    known, seconds = encoded(encoder, name, split.texts, split.test_texts, with_tokens=False)

    def score(texts: Array, Y: Array, asked: Array) -> Array:
        seen, new = (known(each, known.prompt).vectors for each in (texts, asked))
        return _decisions(OneVsRestClassifier(LogisticRegression(C=30)), seen, Y, new)

    return score, seconds


ON_MINILM = "MiniLM + logistic regression"
PEERS: dict[str, Scorer] = {"TF-IDF SVM": svm_scores, "fastText": fasttext_scores}


def peer(title: str, name: str) -> tuple[tuple[float, ...], float]:
    """Return a peer's metrics, and the time of its last fit with the scoring of the test rows."""
    texts, frame, test_texts, test_Y = load(name)
    Y, order = frame.to_numpy(), np.random.default_rng(0).permutation(len(texts))
    tuning, rest = np.split(order, [len(order) // 5])
    score, encoding = on_minilm(name) if title == ON_MINILM else (PEERS[title], 0.0)
    held, truth = score(texts[rest], Y[rest], texts[tuning]), Y[tuning] == 1
    levels = 1 - truth.mean() * np.geomspace(0.1, 10, 80)
    cuts = np.quantile(held, levels.clip(0))
    chosen = held > cuts[:, None, None]
    hits, sizes = 2 * (chosen & truth).sum(axis=1), chosen.sum(axis=1) + truth.sum(axis=0)
    f1s = hits / sizes.clip(1)
    micro = cuts[np.argmax(hits.sum(axis=1) / sizes.sum(axis=1))]
    shared = np.argmax(f1s.mean(axis=1))
    macro = cuts[np.where(truth.sum(axis=0) >= OWN_THRESHOLD, f1s.argmax(axis=0), shared)]
    exact = cuts[np.argmax((chosen == truth).all(axis=2).sum(axis=1))]
    scores, seconds = timed(partial(score, texts, Y, test_texts))
    return metrics(test_Y, scores > micro, scores > macro, scores > exact), seconds + encoding


def print_columns(columns: dict[str, Callable[[str], Result]], sets: list[str]) -> None:
    print(f"\n| set | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    rows = []
    for name in sets:
        rows.append([result(name) for result in columns.values()])
        print(f"| {name} | {' | '.join(map(str, rows[-1]))} |", flush=True)
    means = np.mean([[result.metrics for result in row] for row in rows], axis=0)
    print(f"| mean | {' | '.join(str(Result(tuple(own))) for own in means)} |")


def quality(options: argparse.Namespace) -> None:
    cached = Memory(options.cache, verbose=0).cache(peer)

    def of_peer(title: str, name: str) -> Result:
        return Result(*cached(title, name))

    columns: dict[str, Callable[[str], Result]] = {
        title: partial(of_peer, title)
        for title in options.peers
        if options.encoder != "none" or title != ON_MINILM
    }
    columns |= {"ours": ours, "target": lambda name: Result(TARGETS[name])}
    if options.encoder != "none":
        columns["ours, with an encoder"] = partial(with_encoder, options.encoder)
        columns["its target"] = lambda name: Result(ENCODER_TARGETS[name])
    print_columns(columns, options.sets)


def ablation(options: argparse.Namespace) -> None:
    columns: dict[str, Callable[[str], Result]] = {
        "ours": ours,
        "no characters": partial(ours, characters=False),
        "no names": partial(ours, names=False),
        "no label graph": partial(ours, graph="independent"),
    }
    if options.encoder != "none":
        columns["with an encoder"] = partial(with_encoder, options.encoder)
    print_columns(columns, options.sets)


def errors(options: argparse.Namespace) -> None:
    """Micro-F1 on test texts with made-up errors, without and with respelling."""
    generator = np.random.default_rng(0)

    def mistyped(found: re.Match[str]) -> str:
        """Drop an inner letter, or swap it with the next."""
        word, place = found[0], generator.integers(1, len(found[0]) - 1)
        kept = word[place] * generator.integers(2)
        return word[:place] + word[place + 1] + kept + word[place + 2 :]

    changes: dict[str, Callable[[str], str]] = {
        "as written": str,
        "an error in each word of five letters or more": partial(re.sub, r"\w{5,}", mistyped),
        "no spaces": lambda text: text.replace(" ", ""),
    }
    print(f"\n| set | {' | '.join(changes)} |\n{'|---' * (len(changes) + 1)}|")
    for name in options.sets:
        texts, Y, test_texts, test_Y = load(name)
        model, cells = LabelGraphClassifier(n_jobs=1, decision="f1_micro").fit(texts, Y), []
        for change in changes.values():
            asked = list(map(change, test_texts))
            with mock.patch.object(speller, "CARELESS", np.inf):
                before = model.predict(asked)
            found = (
                f1_score(test_Y, own, average="micro") for own in (before, model.predict(asked))
            )
            cells.append(" → ".join(str(Result((each,))) for each in found))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def speed(_: argparse.Namespace) -> None:
    texts, Y, test_texts, _test_Y = load("goemotions")
    models = LabelGraphClassifier(n_jobs=1), svm()
    fits = [timed(partial(model.fit, texts, Y))[1] for model in models]

    def one_by_one(model: Any) -> float:
        return timed(lambda: [model.predict([text]) for text in test_texts[:200]])[1] / 200

    singles = np.min([list(map(one_by_one, models)) for _ in range(3)], axis=0)
    print(f"\n| GoEmotions | ours | TF-IDF SVM | ratio | target |\n{'|---' * 5}|")
    for job, (own, other), most in ("fit", fits, 5), ("one text", singles, 0.5):
        print(f"| {job} | {duration(own)} | {duration(other)} | {own / other:.2f}× | ≤ {most}× |")


def scaling(_: argparse.Namespace) -> None:
    texts, Y = load("goemotions")[:2]
    n_rows = len(texts) // 10

    def longer(times: int) -> Array:
        """Follow each of 2,000 texts by others, drawn at random."""
        others = np.random.default_rng(0).integers(len(texts), size=(2000, times - 1))
        return np.array(list(map(" ".join, texts[np.c_[:2000, others]])), object)

    print(f"\n| rows | characters per text | fit | predict, per row |\n{'|---' * 4}|")
    for X in texts[:n_rows], texts[: 10 * n_rows], longer(1), longer(10), longer(100):
        model, fit = timed(partial(LabelGraphClassifier(n_jobs=1).fit, X, Y[: len(X)]))
        predict = timed(partial(model.predict, X[:2000]))[1] / 2000
        length = np.mean(list(map(len, X)))
        print(f"| {len(X):,} | {length:,.0f} | {duration(fit)} | {duration(predict)} |", flush=True)


def main() -> None:
    tables = {table.__name__: table for table in (quality, ablation, errors, speed, scaling)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=f"some of {', '.join(tables)}; by default all")
    parser.add_argument("--sets", nargs="+", choices=TARGETS, default=list(TARGETS))
    peers = [*PEERS, ON_MINILM]
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--encoder", default="recommended", help="another one's name, or none")
    parser.add_argument("--cache", help="a folder in which to keep the peers' results")
    options = parser.parse_args()
    print(hardware())
    with threadpool_limits(1):
        texts, Y = load("goemotions")[:2]
        LabelGraphClassifier().fit(texts[:500], Y[:500]).predict(texts[:1])  # compiles the kernels
        for name in options.tables or tables:
            tables[name](options)


if __name__ == "__main__":
    main()
