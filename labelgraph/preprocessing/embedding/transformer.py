"""Running a model of sentence-transformers, for the vectors of texts and of their tokens."""

import re
import sys
from collections import defaultdict
from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.preprocessing.embedding.embeddings import Embedding, unit_rows

#: A long text is read as at most this many passages, spread evenly, of at most this many tokens.
MAX_PASSAGES, PASSAGE_TOKENS = 4, 256
#: A text keeps the vectors of this many tokens: those that are least like the whole.
MAX_TOKENS = 48
#: A long text's tokens are estimated from this many characters.
_COUNTED_CHARACTERS = 5000
_BATCH_TOKENS = 1024
#: The E5 family needs a prompt that its files do not state.
_E5 = re.compile(r"(?<![a-z\d])e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)


def is_transformer(model: Any) -> bool:
    """Whether this is a ``SentenceTransformer`` around a transformer, with its own ``encode``."""
    cls = getattr(sys.modules.get("sentence_transformers"), "SentenceTransformer", None)
    return (
        cls is not None
        and getattr(model.encode, "__func__", None) is cls.encode
        and hasattr(model[0], "auto_model")
    )


def prompt_of(model: Any) -> str:
    """Return what a transformer wants in front of a text that is to be classified."""
    prompts = {name.lower(): prompt for name, prompt in model.prompts.items()}
    stated = model.prompts.get(model.default_prompt_name) or prompts.get("classification")
    return stated or ("query: " if _E5.search(model[0].auto_model.name_or_path) else "")


def embed(model: Any, texts: list[str], prompt: str) -> list[Embedding]:
    """Return the embeddings of texts that are not empty."""
    limit = min(model.max_seq_length or PASSAGE_TOKENS, PASSAGE_TOKENS)
    starts = [text[:_COUNTED_CHARACTERS] for text in texts]
    passages = [
        _passages(text, count * len(text) / len(start), limit)
        for text, start, count in zip(texts, starts, _count(model, starts, prompt), strict=True)
    ]
    outputs = iter(_outputs(model, [passage for own in passages for passage in own], prompt))
    return [_joined([next(outputs) for _ in own]) for own in passages]


def _count(model: Any, texts: list[str], prompt: str) -> list[int]:
    found = model.tokenizer([prompt + text for text in texts], verbose=False)
    return list(map(len, found["input_ids"]))


def _passages(text: str, n_tokens: float, limit: int) -> list[str]:
    """Cut a text into equal parts that the model can read, at spaces if it has any."""
    if n_tokens <= limit:
        return [text[: 4 * _COUNTED_CHARACTERS]]
    n_parts = int(np.ceil(n_tokens / (0.9 * limit)))

    def start(part: int) -> int:
        place = len(text) * part // n_parts
        return max(place, text.find(" ", place, place + 20)) if part else 0

    chosen = np.linspace(0, n_parts - 1, min(n_parts, MAX_PASSAGES)).round().astype(int)
    return [text[start(part) : start(part + 1)][: 4 * _COUNTED_CHARACTERS] for part in chosen]


def _outputs(model: Any, passages: list[str], prompt: str) -> list[tuple[Array, Array]]:
    """Return each passage's (d,) vector, and the (t, d) vectors of its own tokens.

    A batch has passages of one length. Without padding no work is wasted, and a passage's result
    does not depend on the others.
    """
    import torch

    by_length, outputs = defaultdict(list), {}
    for place, length in enumerate(_count(model, passages, prompt)):
        by_length[min(length, model.max_seq_length or length)].append(place)
    # The first tokens are a marker and the prompt, and the last is a marker.
    first = max(0, _count(model, [""], prompt)[0] - 1)
    with torch.autocast("cpu", torch.bfloat16, enabled=_gains_by_bfloat16(model)):
        for length, places in by_length.items():
            found = model.encode(
                [passages[place] for place in places],
                prompt=prompt,
                batch_size=max(1, _BATCH_TOKENS // max(length, 1)),
                output_value=None,
                show_progress_bar=False,
            )
            for place, own in zip(places, found, strict=True):
                tokens = own["token_embeddings"][own["attention_mask"].bool()]
                pair = own["sentence_embedding"], tokens[first:-1]
                outputs[place] = tuple(each.float().cpu().numpy() for each in pair)
    return [outputs[place] for place in range(len(passages))]


def round_weights(model: Any) -> None:
    """Convert a model's matrices to bfloat16 now, in place, if ``embed`` would for every batch."""
    import torch

    for layer in model.modules() if _gains_by_bfloat16(model) else ():
        if isinstance(layer, torch.nn.Linear):
            layer.to(torch.bfloat16)


def _gains_by_bfloat16(model: Any) -> bool:
    """Whether the processor multiplies in it natively. Elsewhere it is slower than float32."""
    import torch

    has: Any = getattr(torch.cpu, "get_capabilities", dict)()
    is_native = has.get("avx512_bf16") or has.get("amx_bf16")
    return bool(is_native and model.device.type == "cpu" and model.dtype == torch.float32)


def _joined(passages: list[tuple[Array, Array]]) -> Embedding:
    vectors, tokens = zip(*passages, strict=True)
    vector = unit_rows(np.sum(vectors, axis=0, keepdims=True))[0]
    directions = unit_rows(np.concatenate(tokens))
    if directions.shape[1] != len(vector):  # a dense layer follows the pooling
        return Embedding(vector, np.empty((0, len(vector)), np.int8))
    directions = directions[np.argsort(directions @ vector, kind="stable")[:MAX_TOKENS]]
    directions *= 127 / np.abs(directions).max(axis=1, keepdims=True).clip(1e-12)
    return Embedding(vector, directions.round().astype(np.int8))
