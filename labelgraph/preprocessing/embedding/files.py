"""From a name or a folder to a model of sentence-transformers, without running what it holds."""

import json
import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

#: The modules that an encoder's ``modules.json`` may ask for. They read numbers and settings only.
MODULES = ("Transformer", "Pooling", "Normalize", "Dense", "StaticEmbedding")
#: These overrule a folder's own settings, which could ask to unpickle, or for compiled kernels.
_MODEL_SETTINGS = {
    "use_safetensors": True,
    "weights_only": True,
    "attn_implementation": None,
    "experts_implementation": None,
    "allow_all_kernels": False,
    "use_kernels": False,
    "dtype": "float32",
}
_SETTINGS_FILES, _WEIGHTS = ["*.json", "*.txt", "*.model"], "*.safetensors"
_SECONDS_TO_ANSWER = 10
_YOURSELF = "If you trust it, load it with SentenceTransformer yourself and pass that object."


def locate(given: str | os.PathLike[str]) -> Path | str:
    """Return a folder as an absolute Path, and a model of the Hub as ``owner/name``."""
    path = Path(given).expanduser()
    is_name = isinstance(given, str) and re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", given)
    if not is_name or path.exists():
        return path.absolute() if given else ""
    return str(given) if "/" in str(given) else f"sentence-transformers/{given}"


def load_model(source: Path | str) -> Any:
    """Return the ``SentenceTransformer`` at a place that ``locate`` gave."""
    if find_spec("sentence_transformers") is None:
        raise ImportError(
            f"The encoder {source} needs sentence-transformers: pip install 'labelgraph[encoder]'."
        )
    folder = source if isinstance(source, Path) else _fetched(source)
    _check_folder(folder, source)
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    shows_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        return SentenceTransformer(
            str(folder),
            trust_remote_code=False,
            local_files_only=True,
            model_kwargs=dict(_MODEL_SETTINGS),
        )
    except Exception as error:  # arbitrary files can fail in any way
        raise ValueError(f"Cannot open the encoder {source}: {error}") from error
    finally:
        if shows_bars:
            logging.enable_progress_bar()


def _check_folder(folder: Path, source: Path | str) -> None:
    if not any(folder.glob(_WEIGHTS)) and not any(folder.glob(f"*/{_WEIGHTS}")):
        raise ValueError(
            f"The encoder {source} has no weights in the safetensors format. Pickled ones are "
            f"not opened, as they can hold code. {_YOURSELF}"
        )
    listed = folder / "modules.json"
    try:
        modules = json.loads(listed.read_bytes()) if listed.exists() else []
        types = [module["type"].split(".") for module in modules]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"The encoder {source} has a damaged modules.json.") from error
    for parts in types:
        if parts[0] != "sentence_transformers" or parts[-1] not in MODULES:
            raise ValueError(
                f"The encoder {source} asks for the code {'.'.join(parts)}, which is not run. "
                + _YOURSELF
            )


def _fetched(name: str) -> Path:
    """Return the folder of a model of the Hub. One that is on this computer needs no network."""
    from huggingface_hub import snapshot_download

    where: dict[str, Any] = {"cache_dir": os.environ.get("SENTENCE_TRANSFORMERS_HOME")}
    wanted = [*_SETTINGS_FILES, _WEIGHTS]
    where["ignore_patterns"] = ["onnx/*", "openvino/*"]
    try:
        kept = Path(snapshot_download(name, local_files_only=True, allow_patterns=wanted, **where))
    except (OSError, ValueError):
        kept = None
    if kept and all(any(kept.glob(each)) for each in ("modules.json", "tokenizer*", _WEIGHTS)):
        return kept
    try:
        _ask_for(name)
    except ConnectionError:
        if kept and any(kept.glob(_WEIGHTS)):  # a plain transformer has no modules.json
            return kept
        raise
    # The weights come last, so that a download that was cut short is never taken for a whole one.
    snapshot_download(name, allow_patterns=_SETTINGS_FILES, **where)
    return Path(snapshot_download(name, allow_patterns=wanted, **where))


def _ask_for(name: str) -> None:
    """Ask the Hub once. A download would try again for minutes, and then blur the cause."""
    from huggingface_hub import model_info

    try:
        model_info(name, timeout=_SECONDS_TO_ANSWER)
    except Exception as error:  # the client's HTTP library differs between its versions
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404) or isinstance(error, ValueError):
            raise ValueError(
                f"There is no encoder {name!r}: it is not a folder, and the Hugging Face Hub has "
                "no such model that you may read. Check the spelling, or log in if it is private."
            ) from error
        raise ConnectionError(
            f"The encoder {name} is not on this computer yet, and the Hugging Face Hub cannot be "
            f"reached ({error}). Connect once, or give the path of a folder that holds it."
        ) from error
