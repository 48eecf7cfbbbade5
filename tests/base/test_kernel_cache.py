"""A small package of kernels is imported afresh for each run, as a new process would."""

import importlib
import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from labelgraph._base import fast_math, float_lanes, kernel_cache

KERNEL = "from labelgraph._base.jit import kernel\n"
SOURCES = {
    "__init__": "",
    "settings": "STEP = 1\nUNUSED = 1",
    "inner": f"{KERNEL}from toy.settings import STEP\n@kernel\ndef add(x): return x + STEP",
    "outer": f"{KERNEL}from toy import inner, other\n@kernel\ndef run(x): return 10 * inner.add(x)",
    "other": "NAME = 1",
}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    folder = tmp_path / "site" / "toy"
    folder.mkdir(parents=True)
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(folder.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(kernel_cache, "user_cache_dir", lambda name: str(tmp_path / "home"))
    yield folder
    forget()


def forget():
    kernel_cache._source_hash.cache_clear()
    for name in "toy", *(f"toy.{name}" for name in SOURCES):
        sys.modules.pop(name, None)


def imported():
    forget()
    return importlib.import_module("toy.outer").run


def outcome(run=None):
    run = run or imported()
    return run(1), "compiled" if run.stats.cache_misses else "cached"


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_the_cache_follows_what_a_kernel_reaches_and_nothing_else(toy):
    assert outcome() == (20, "compiled")
    edit(toy / "other.py", "1", "2")
    edit(toy / "settings.py", "UNUSED = 1", "UNUSED = 2")
    assert outcome() == (20, "cached")
    edit(toy / "settings.py", "STEP = 1", "STEP = 3")
    assert outcome() == (40, "compiled")
    edit(toy / "inner.py", "x + STEP", "x - STEP")
    assert outcome() == (-20, "compiled")
    assert len(list(toy.rglob("*.nbc"))) == 2


def test_a_process_that_outlives_an_upgrade_leaves_no_old_code(toy):
    running = imported()
    edit(toy / "inner.py", "x + STEP", "x - STEP")
    assert outcome(running) == (20, "compiled")
    assert outcome() == (0, "compiled")


def test_a_named_tuple_that_an_upgrade_moves(toy):
    pair = "from collections import namedtuple\nPair = namedtuple('Pair', 'a b')"
    (toy / "outer.py").write_text(f"{KERNEL}@kernel\ndef run(pair): return pair.a + 10 * pair.b")
    for home, other in ("settings", "other"), ("other", "settings"):
        (toy / f"{home}.py").write_text(pair)
        (toy / f"{other}.py").write_text("")
        assert imported()(importlib.import_module(f"toy.{home}").Pair(1, 2)) == 21


def test_kernels_with_computed_constants_suit_a_plainer_processor():
    """An image is built on one machine and run on others, where NumPy and BLAS round otherwise."""
    kernels = fast_math.softplus_tail, float_lanes.sigmoid, float_lanes.softplus_tail
    code = "from labelgraph._base import fast_math, float_lanes\n" + "\n".join(
        f"print({each.__module__.rpartition('.')[2]}.{each.__name__}._cache._sources_hash.hex())"
        for each in kernels
    )
    extensions = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", ()))
    plainer = {**os.environ, "NPY_DISABLE_CPU_FEATURES": extensions, "OPENBLAS_CORETYPE": "Nehalem"}
    found = subprocess.check_output([sys.executable, "-c", code], env=plainer, text=True)
    assert found.split() == [each._cache._sources_hash.hex() for each in kernels]


def test_a_damaged_file_is_compiled_again(toy):
    outcome()
    for path in toy.rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:-100])
    assert outcome() == (20, "compiled")


def test_the_cache_moves_with_an_install(toy, tmp_path, monkeypatch):
    outcome()
    monkeypatch.syspath_prepend(toy.parent.rename(tmp_path / "image"))
    assert outcome() == (20, "cached")


def test_the_users_cache_stands_in_and_then_none(toy, tmp_path, monkeypatch):
    (toy / "__pycache__").touch()  # permissions would not stop root
    assert [outcome(), outcome()] == [(20, "compiled"), (20, "cached")]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(kernel_cache, "user_cache_dir", lambda name: "~/.cache")
    assert outcome() == (20, "compiled")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "site"]
