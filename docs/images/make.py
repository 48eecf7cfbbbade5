"""Redraw the pictures that no snippet makes: ``PYTHONPATH=. python docs/images/make.py``.

The label graph needs GoEmotions (Demszky et al. 2020) in ``$LABELGRAPH_DATA``.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.axes import Axes
from playwright.sync_api import sync_playwright

from benchmarks.text import load
from docs.make_guides import shrink
from labelgraph import (
    CRF,
    LabelGraphClassifier,
    ProbabilisticClassifierChain,
    load_segments,
    plot,
    report,
    train_test_split,
)


def save(ax: Axes, name: str, dpi: int = 100) -> None:
    """Write a figure."""
    path = Path(__file__).with_name(f"{name}.png")
    ax.figure.savefig(path, dpi=dpi)
    shrink(path)


def save_report(*arguments: object) -> None:
    """Write the top of a report, down to the end of its first error."""
    path = Path(__file__).with_name("report.png")
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 1000, "height": 800})
        page.goto(report(*arguments, f"{folder}/report.html", show_texts=True).as_uri())
        box = page.locator("#error-1").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1000, "height": box["y"] + box["height"] + 8}
        page.screenshot(path=path, clip=clip, full_page=True)
    shrink(path)


texts, emotions, _, _ = load("goemotions")
save(plot.graph(LabelGraphClassifier().fit(texts, emotions)), "label-graph", dpi=130)

X, Y = load_segments(return_X_y=True, as_frame=True)
X_train, X_test, Y_train, Y_test = train_test_split(X, Y, test_size=0.3, random_state=0)
field = CRF(graph="full").fit(X_train, Y_train)
save(plot.cooccurrence(Y_test, field, X_test), "cooccurrence")
save_report(field, X_test, Y_test)

chain = ProbabilisticClassifierChain().fit(X_train, Y_train)
differences = (chain.predict(X_test) != chain.predict(X_test, engine="greedy")).sum(axis=1)
save(plot.explain(chain, X_test.iloc[differences.argmax()]), "explain")

# Invented messages, each of which raises one or two topics.
PHRASES = {
    "refund": ["I want my money back", "please refund me", "can I get a refund?"],
    "delivery": ["the parcel is late", "my order never came", "where is my parcel?"],
    "damage": ["the screen is cracked", "the box was crushed", "the lid is broken"],
}
rng = np.random.default_rng(0)
tags = [rng.choice(list(PHRASES), rng.integers(1, 3), replace=False).tolist() for _ in range(200)]
starts = rng.choice(["Hello,", "Hi there,", "Sorry, but", "Hello again,", "So"], len(tags))
said = [" and ".join(rng.choice(PHRASES[tag]) for tag in own) for own in tags]
texts = [f"{start} {words}" for start, words in zip(starts, said, strict=True)]
# Real tags are sometimes left out, and without that every word would be certain.
tagger = LabelGraphClassifier().fit(texts, [own[rng.random() < 0.2 :] for own in tags])
message = "Hello, the lid is cracked and I want a refund"
save(plot.explain(tagger, message, labels=["damage", "refund"], k=0), "reasons")
