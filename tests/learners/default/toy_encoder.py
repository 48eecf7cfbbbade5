"""An encoder that knows which words mean the same, and texts in which that matters."""

from collections import Counter
from zlib import crc32

import numpy as np
import pandas as pd

TOPICS = ["sea", "fire", "tree"]


class Thesaurus:
    """A word lies near the topic that its number's remainder picks, so spelling tells nothing."""

    def __init__(self, seed=0, noise=0.0, log=None):
        self.seed, self.noise, self.log, self.asked, self.calls = seed, noise, log, Counter(), []

    def _direction(self, word):
        return np.random.default_rng([self.seed, crc32(word.encode())]).normal(size=16)

    def _word(self, word):
        topic = TOPICS[int(word[1:]) % 3] if word[0] == "w" and word[1:].isdigit() else word
        return self._direction(topic if topic in TOPICS else "") + 0.2 * self._direction(word)

    def encode(self, texts):
        self.asked.update(texts)
        self.calls.append(len(texts))
        if self.log:
            with open(self.log, "a", encoding="utf-8") as file:
                file.writelines(f"{text}\n" for text in texts)
        vectors = np.array([sum(map(self._word, text.split())) for text in texts])
        return vectors * (1 + self.noise * np.cos(np.arange(16)))


def topical(n_rows, seed=0):
    """Return texts whose telling words never recur, and their labels."""
    rng = np.random.default_rng(seed)
    Y = (rng.random((n_rows, 3)) < 0.4).astype(int)
    words = 3 * rng.integers(10**6, size=Y.shape) + np.arange(3)
    texts = [
        " ".join(
            [f"note n{rng.integers(10**6)}", *(f"w{word}" for word in words[row, Y[row] == 1])]
        )
        for row in range(n_rows)
    ]
    return texts, pd.DataFrame(Y, columns=TOPICS)
