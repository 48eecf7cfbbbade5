"""The fitted trees of LightGBM and XGBoost, in those packages' own formats, which hold no code."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from labelgraph._base.types import Array

#: Each is also the name of its kind of record.
PACKAGES = ("lightgbm", "xgboost")


def check_trusted(records: Iterable[dict[str, Any]], trusted: frozenset[str]) -> None:
    """Let a package's parser, which is native code, see a file only if the caller trusts it."""
    unasked = set(PACKAGES) - {name.partition(".")[0] for name in trusted}
    for package in sorted(unasked & {record.get("kind") for record in records}):
        raise ValueError(
            f"it holds a booster of {package}. If you trust that, pass "
            f"trusted=['{package}.Booster'] to both save and load"
        )


def lightgbm_fields(booster: Any) -> dict[str, Any]:
    """Return every tree as text, and what LightGBM's text leaves out."""
    text = booster.model_to_string(num_iteration=-1)
    return {"text": np.frombuffer(text.encode(), np.uint8), "best": booster.best_iteration}


def build_lightgbm(text: Array, best: int) -> Any:
    """Parse a booster. After early stopping, it predicts with the ``best`` number of rounds."""
    from lightgbm import Booster

    booster = Booster(model_str=text.tobytes().decode())
    booster.best_iteration = best
    return booster


def xgboost_fields(booster: Any) -> dict[str, Any]:
    """Return the model as binary JSON, which later versions of XGBoost promise to read."""
    return {"json": np.frombuffer(booster.save_raw("ubj"), np.uint8)}


def build_xgboost(json: Array) -> Any:
    """Parse a booster."""
    from xgboost import Booster

    return Booster(model_file=bytearray(json))
