"""Whether ``explain`` names the words that matter: ``python -m benchmarks.explanations [SET ...]``.

In test texts, the likeliest label's first words are deleted, and as many random ones.
"""

import argparse
import time

import numpy as np

from benchmarks.harness import duration, hardware
from benchmarks.text import load
from labelgraph import LabelGraphClassifier, explain
from labelgraph.explanation.words import Words

N_TRAIN, N_TEXTS, N_DELETED, N_DRAWS = 3000, 30, 3, 5


def measure(name: str, encoder: str | None) -> str:
    """Return a line of the table."""
    data, rng, found = load(name), np.random.default_rng(0), []
    train = rng.permutation(len(data.texts))[:N_TRAIN]
    model = LabelGraphClassifier(encoder=encoder).fit(data.texts[train], data.Y.iloc[train])
    explain(model, "Kernels are loaded before the clock starts.")
    for text in rng.choice(data.test_texts, N_TEXTS, replace=False):
        start = time.process_time()
        table = explain(model, text)
        seconds, words = time.process_time() - start, Words.of(text)
        column = model.predict_proba([text])[0].argmax()
        own = table[(table["label"] == model.label_names_[column]) & (table["kind"] == "word")]
        cuts = [own["feature"], *(rng.permutation(words.distinct) for _ in range(N_DRAWS))]
        texts = [words.only(~np.isin(words.distinct, cut[:N_DELETED])) for cut in cuts]
        whole, first, *random = model.predict_proba([text, *texts])[:, column]
        found.append([whole, first, np.mean(random), seconds])
    *probabilities, seconds = np.transpose(found)
    cells = [f"{values.mean():.2f}" for values in probabilities]
    return " | ".join(
        ["", name, *cells, *map(duration, np.quantile(seconds, [0.5, 1])), ""]
    ).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["goemotions", "reuters", "brighter-deu"])
    parser.add_argument("--encoder")
    options = parser.parse_args()
    print(hardware())
    print(f"| set | probability | less the first {N_DELETED} | less random | median time | most |")
    print("|---|---:|---:|---:|---:|---:|")
    for name in options.sets:
        print(measure(name, options.encoder), flush=True)


if __name__ == "__main__":
    main()
