"""Embeddings of the benchmarks' texts, kept on disk with the time that they took.

Encoding is most of a fit with an encoder, and does not change with the rest of the model. Delete
the folder ``FOLDER`` to encode again.
"""

import time

import numpy as np
from platformdirs import user_cache_path

from labelgraph.preprocessing.embedding.embeddings import Embeddings
from labelgraph.preprocessing.embedding.encoders import Preencoded, open_encoder
from labelgraph.preprocessing.embedding.files import locate

FOLDER = user_cache_path("labelgraph") / "benchmark-embeddings"


def encoded(name, dataset, train_texts, other_texts, with_tokens=True):
    """Return an encoder that knows the texts, and the CPU seconds that the training texts took."""
    name = str(locate(name))
    path = (
        FOLDER / f"{dataset}.{name.replace('/', '--')}.{'tokens' if with_tokens else 'texts'}.npz"
    )
    if not path.exists():
        encoder = open_encoder(name)
        start = time.process_time()
        encoder(list(train_texts), encoder.prompt, with_tokens)  # the process keeps these
        seconds = time.process_time() - start
        known = Preencoded.of(encoder, [*train_texts, *other_texts], with_tokens)
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part.npz")
        arrays = known.embeddings._asdict()
        np.savez(draft, seconds=seconds, prompt=known.prompt, keys=known.keys, **arrays)
        draft.rename(path)
    with np.load(path) as kept:
        embeddings = Embeddings(*(kept[field] for field in Embeddings._fields))
        known = Preencoded(name, str(kept["prompt"]), kept["keys"], embeddings)
        return known, float(kept["seconds"])
