"""Text classifiers of other packages."""

import re
import tempfile
from pathlib import Path

import numpy as np


def fasttext_scores(texts, Y, asked):
    """Fit fastText as its tutorial does for several labels per text, and score other texts."""
    import fasttext

    def spaced(text):
        return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))

    def job():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "train.txt")
            tags = (" ".join(f"__label__{j}" for j in np.flatnonzero(y)) for y in Y)
            lines = (f"{own} {spaced(text)}\n" for own, text in zip(tags, texts, strict=True))
            path.write_text("".join(lines), "utf-8")
            # On few rows, 25 epochs are too few updates.
            settings = {"lr": 0.5, "epoch": max(25, 100_000 // len(Y)), "wordNgrams": 2, "dim": 50}
            model = fasttext.train_supervised(
                str(path), bucket=200_000, loss="ova", thread=1, verbose=0, **settings
            )
        scores = np.zeros((len(asked), len(Y[0])))
        for own, names, values in zip(scores, *model.predict(list(map(spaced, asked)), -1)):  # noqa: B905
            own[[int(name.removeprefix("__label__")) for name in names]] = values
        return scores.tolist()

    return job
