"""Encoders, each opened once in a process, which encode each distinct text once."""

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from labelgraph._base.keywords import keyword
from labelgraph._base.parallel.threads import stop_if_interrupted
from labelgraph._base.progress import RowProgress
from labelgraph._base.types import Array
from labelgraph.preprocessing.embedding import transformer
from labelgraph.preprocessing.embedding.embeddings import (
    PROBES,
    Embedding,
    Embeddings,
    are_alike,
    unit_rows,
)
from labelgraph.preprocessing.embedding.files import load_model, locate

#: A process keeps this many encoders open, and this much of the embeddings that it used last.
MAX_OPEN, MAX_CACHED_BYTES = 3, 2**29
#: One call of an encoder gets at most this many texts, and about this many characters.
BATCH_TEXTS, BATCH_CHARACTERS = 512, 2**17
HOW_TO_GIVE = "with model.set_params(encoder=…), or on the command line with --encoder"


class AbsentEncoder(NamedTuple):
    """Stands in a model file for an encoder that was given as an object."""

    class_name: str


class _Cache:
    """The embeddings that were used last."""

    def __init__(self) -> None:
        self.entries: OrderedDict[Hashable, Embedding] = OrderedDict()
        self.n_bytes = 0

    def get(self, key: Hashable) -> Embedding | None:
        if key in self.entries:
            self.entries.move_to_end(key)
        return self.entries.get(key)

    def add(self, key: Hashable, embedding: Embedding) -> None:
        self.entries[key] = embedding
        self.n_bytes += embedding.n_bytes
        while self.n_bytes > MAX_CACHED_BYTES:
            self.n_bytes -= self.entries.popitem(last=False)[1].n_bytes


_cache, _serials = _Cache(), count()
_open: OrderedDict[Hashable, "OpenEncoder"] = OrderedDict()
# A thread that waits here finds its texts encoded by the other. Tokenizers need it too.
_lock = threading.RLock()


class OpenEncoder:
    """Any model with ``encode``, behind the cache."""

    def __init__(self, source: Any, model: Any) -> None:
        #: A folder, a name on the Hub, or the model itself.
        self.source, self.model, self._serial = source, model, next(_serials)
        self._is_transformer = transformer.is_transformer(model)
        self.prompt = transformer.prompt_of(model) if self._is_transformer else ""
        if self._is_transformer and model is not source:  # a user's own object stays as it is
            transformer.round_weights(model)
        probes = self._encode(list(PROBES), self.prompt)
        self._probes = Embeddings.of(probes).vectors
        for key, probe in zip(_keys(PROBES, self.prompt).tolist(), probes, strict=True):
            _cache.add((self._serial, key), probe)

    def has_changed(self) -> bool:
        """Whether the model was trained or altered since it was opened."""
        now = Embeddings.of(self._encode(list(PROBES), self.prompt)).vectors
        return not are_alike(self._probes, now, tolerance=1e-3)

    def __call__(
        self, texts: Sequence[str], prompt: str, with_tokens: bool = True, verbose: bool = False
    ) -> Embeddings:
        """Return the embeddings of one or more texts."""
        keys, n_dimensions = _keys(texts, prompt).tolist(), self._probes.shape[1]
        empty = Embedding(np.zeros(n_dimensions, np.float32), np.empty((0, n_dimensions), np.int8))
        found, waiting = {}, {}

        def keep(key: int, embedding: Embedding) -> None:
            found[key] = embedding if with_tokens else embedding._replace(tokens=empty.tokens)

        with _lock:
            for key, text in zip(keys, texts, strict=True):
                if known := _cache.get((self._serial, key)) if _is_visible(text) else empty:
                    keep(key, known)
                else:
                    waiting[key] = text
            bar, n_done = RowProgress(len(waiting), "Encoding", verbose), 0
            for batch in _batches(waiting):
                stop_if_interrupted()
                embeddings = self._encode([waiting[key] for key in batch], prompt)
                if (width := len(embeddings[0].vector)) != n_dimensions:
                    raise ValueError(f"The encoder gave {n_dimensions} numbers, and then {width}.")
                for key, embedding in zip(batch, embeddings, strict=True):
                    _cache.add((self._serial, key), embedding)
                    keep(key, embedding)
                bar.done(n_done, n_done := n_done + len(batch))
        return Embeddings.of([found[key] for key in keys])

    def _encode(self, texts: list[str], prompt: str) -> list[Embedding]:
        texts = [text.encode(errors="replace").decode() for text in texts]  # half characters
        if self._is_transformer:
            embeddings = transformer.embed(self.model, texts, prompt)
        else:
            vectors = _as_vectors(self.model.encode([prompt + text for text in texts]), len(texts))
            none = np.empty((0, vectors.shape[1]), np.int8)
            embeddings = [Embedding(vector.copy(), none) for vector in unit_rows(vectors)]
        for text, embedding in zip(texts, embeddings, strict=True):
            if not np.isfinite(embedding.vector).all():
                raise ValueError(f"The encoder gave NaN or infinity for the text {text[:60]!r}.")
        return embeddings


class Preencoded:
    """An encoder that brings the embeddings of some texts along, to whichever process it is sent.

    They are plain arrays, which joblib shares between processes. The encoder itself is opened only
    for other texts.
    """

    def __init__(self, source: Any, prompt: str, keys: Array, embeddings: Embeddings) -> None:
        self.source, self.prompt, self.keys, self.embeddings = source, prompt, keys, embeddings

    @classmethod
    def of(
        cls,
        encoder: "Encoder",
        texts: Iterable[str],
        with_tokens: bool = True,
        verbose: bool = False,
    ) -> Self:
        """Encode the texts now."""
        distinct = np.array([*{"", *PROBES, *texts}], object)
        keys = _keys(distinct, encoder.prompt)
        order = np.argsort(keys)
        embeddings = encoder(distinct[order].tolist(), encoder.prompt, with_tokens, verbose)
        return cls(encoder.source, encoder.prompt, keys[order], embeddings)

    def __call__(
        self, texts: Sequence[str], prompt: str, with_tokens: bool = True, verbose: bool = False
    ) -> Embeddings:
        keys, own = _keys(texts, prompt), self.embeddings
        rows = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        if not with_tokens:
            own = Embeddings(own.vectors, own.tokens[:0], np.zeros_like(own.starts))
        is_new = self.keys[rows] != keys
        if not is_new.any():
            return own.take(rows)
        others = np.array(texts, object)[is_new].tolist()
        new = open_encoder(self.source)(others, prompt, with_tokens, verbose)
        more = map(new.row, range(len(others)))
        pairs = zip(rows, is_new, strict=True)
        return Embeddings.of([next(more) if lacks else own.row(row) for row, lacks in pairs])

    def __deepcopy__(self, memo: Any) -> Self:
        return self


Encoder = OpenEncoder | Preencoded


def open_encoder(given: Any) -> Encoder:
    """Return the encoder for a name on the Hugging Face Hub, a folder, or an object."""
    if isinstance(given, Preencoded):
        return given
    source, is_object = _checked(given), not isinstance(given, str | os.PathLike)
    key = id(source) if is_object else _with_times(source) if isinstance(source, Path) else source
    with _lock:
        encoder = _open.pop(key, None)
        if encoder is None or (is_object and encoder.has_changed()):
            encoder = OpenEncoder(source, source if is_object else load_model(source))
        _open[key] = encoder
        while len(_open) > MAX_OPEN:
            _open.popitem(last=False)
        return encoder


def saved_as(given: Any) -> Any:
    """Return what a model file holds of an encoder: its name or folder, and never its weights."""
    given = given.source if isinstance(given, Preencoded) else given
    is_plain = isinstance(given, str | os.PathLike | AbsentEncoder | None)
    return given if is_plain else AbsentEncoder(type(given).__name__)


def _checked(given: Any) -> Any:
    """Return a folder as a Path, a name as a string, and an object as it is."""
    if isinstance(given, AbsentEncoder):
        raise ValueError(
            f"This model's encoder was an object, a {given.class_name}, which a model file does "
            f"not hold. Give it again, or its name or folder, {HOW_TO_GIVE}."
        )
    if not isinstance(given, str | os.PathLike):
        if isinstance(given, type) or not callable(getattr(given, "encode", None)):
            raise TypeError(
                "encoder must be the name of a model of sentence-transformers, its folder, or an "
                f"object with encode(texts); got {given!r}."
            )
        return given
    source = locate(given)
    if not source:
        raise ValueError(f"{keyword('encoder')} is empty; give a name or a folder.")
    if isinstance(source, Path) and not source.is_dir():
        raise FileNotFoundError(
            f"The encoder {source} is not a folder. If it has moved, give its path {HOW_TO_GIVE}."
        )
    return source


def _with_times(folder: Path) -> Hashable:
    """A folder that was written again holds another encoder."""
    files = sorted([*folder.glob("*.*"), *folder.glob("*/*.*")])
    return folder, *(file.stat().st_mtime_ns for file in files if file.is_file())


def _is_visible(text: str) -> bool:
    return any(each.isprintable() and each != " " for each in text)


def _keys(texts: Iterable[str], prompt: str) -> Array:
    """Return a 64-bit hash of each text, so that the cache need not hold long ones."""
    spelled = (f"{prompt}\0{text}".encode(errors="replace") for text in texts)
    return np.frombuffer(b"".join(blake2b(s, digest_size=8).digest() for s in spelled), "<u8")


def _batches(texts: dict[int, str]) -> Iterator[list[int]]:
    """Yield the keys of texts of about one length, which need the least padding."""
    batch: list[int] = []
    for key in sorted(texts, key=lambda key: (len(texts[key]), key)):
        if len(batch) == BATCH_TEXTS or len(batch) * len(texts[key]) > BATCH_CHARACTERS:
            yield batch
            batch = []
        batch.append(key)
    if batch:
        yield batch


def _as_vectors(found: Any, n_texts: int) -> Array:
    if hasattr(found, "detach"):  # a tensor
        found = found.detach().float().cpu()
    wanted = f"encode must return one vector of numbers for each of its {n_texts} texts"
    try:
        vectors = np.asarray(found.toarray() if hasattr(found, "toarray") else found, np.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The encoder's {wanted}; it gave a {type(found).__name__}.") from error
    if vectors.ndim != 2 or len(vectors) != n_texts or not vectors.shape[1]:
        raise ValueError(f"The encoder's {wanted}; it gave the shape {vectors.shape}.")
    return vectors
