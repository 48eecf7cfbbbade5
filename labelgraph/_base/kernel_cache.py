"""Keeping compiled kernels on disk, in place of numba's own cache.

That one notices changes only in a kernel's own file, so an upgrade can run old machine code, and
it neither reads from a folder that it cannot write nor starts without one. Here each signature of
a kernel has one file for each processor and version of the compiler. The file begins with a hash
of its contents and of the kernel's sources, so a stale or damaged one is compiled again.
"""

import inspect
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from platformdirs import user_cache_dir

from labelgraph._base.files import atomic_write, draft_folder

_HASH_BYTES = 32
#: The module that says with which options kernels are compiled.
_OPTIONS = "labelgraph._base.jit"


class KernelCache(NullCache):
    """What numba asks for a kernel's machine code before it compiles, and hands it afterwards."""

    def __init__(self, function: Any) -> None:
        self._function, self._source = function, Path(function.__code__.co_filename)
        # They are read on import: an upgrade may replace them before the kernel is first called.
        self._has_source = all(map(_source_hash, (function.__module__, _OPTIONS)))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if not self._has_source:
            return None
        target_context.refresh()
        name = self._file_name(sig, target_context.codegen())
        for folder in _folders(self._source.parent):
            with suppress(OSError):
                data = (folder / name).read_bytes()
                if data[:_HASH_BYTES] == self._seal(code := data[_HASH_BYTES:]):
                    return CompileResult._rebuild(target_context, *pickle.loads(code))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not self._has_source or cres.library.has_dynamic_globals:
            return
        if folder := writable_folder(self._source.parent):
            code, name = dumps(cres._reduce()), self._file_name(sig, cres.codegen)
            with suppress(OSError), atomic_write(folder / name) as draft:  # the disk may be full
                draft.write_bytes(self._seal(code) + code)

    def _file_name(self, arguments: Any, codegen: Any) -> str:
        versions = sys.version_info[:2], numba.__version__, llvmlite.__version__, np.__version__
        settings = [vars(numba.config)[name] for name in ("BOUNDSCHECK", "OPT")]
        target = list(map(_described, arguments)), codegen.magic_tuple(), versions, settings
        variant = sha256(repr(target).encode()).hexdigest()[:16]
        return f"{self._source.stem}.{self._function.__name__}.{variant}.nbc"

    def _seal(self, code: bytes) -> bytes:
        return sha256(self._sources_hash + code).digest()

    @cached_property
    def _sources_hash(self) -> bytes:
        packages = {name.partition(".")[0] for name in (self._function.__module__, _OPTIONS)}
        own = f"{self._function.__qualname__}:{self._function.__code__.co_firstlineno}".encode()
        parts = [own, _source_hash(_OPTIONS), *_reached(self._function, packages, set())]
        return sha256(b"\0".join(parts)).digest()


def writable_folder(sources: Path) -> Path | None:
    """Return where the kernels of a folder of sources can be kept, if anywhere."""
    for folder in _folders(sources):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with draft_folder(folder):
                return folder
    return None


def _folders(sources: Path) -> Iterator[Path]:
    """Yield the places to look. None is a temporary folder, where another user could put code."""
    own = f"{sources.name}-{sha256(os.fsencode(sources)).hexdigest()[:12]}"
    if chosen := vars(numba.config)["CACHE_DIR"]:
        yield Path(chosen, own)
    yield sources / "__pycache__"
    with suppress(RuntimeError):  # a user may have no home, and then "~" stays or raises
        if (users := Path(user_cache_dir("labelgraph"))).is_absolute():
            yield users / "kernels" / own


def _described(kind: Any) -> Any:
    """Spell out a numba type. Its name leaves out the fields and the module of a named tuple."""
    if not isinstance(kind, numba.types.BaseTuple):
        return str(kind)
    items = list(map(_described, cast(Any, kind)))
    if not isinstance(kind, numba.types.BaseNamedTuple):
        return str(kind), (), items
    named = cast(Any, kind).instance_class
    return str(kind), named.__module__, named._fields, items


def _reached(value: Any, packages: set[str], seen: set[int]) -> Iterator[bytes]:
    """Yield all that the compiler takes from a value: constants, and the sources of functions."""
    if isinstance(value, np.ndarray | np.generic):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, int | float | complex | str | bytes | np.dtype | None):
        yield repr(value).encode()
    elif isinstance(value, tuple):
        yield f"{getattr(value, '_fields', len(value))}".encode()
        for item in value:
            yield from _reached(item, packages, seen)
    elif not isinstance(value, ModuleType) and id(value := inspect.unwrap(value)) not in seen:
        seen.add(id(value))
        home = str(getattr(value, "__module__", ""))
        yield f"{home}.{getattr(value, '__name__', '')}".encode()
        if home.partition(".")[0] in packages:
            yield _source_hash(home)
            for used in _used_by(value, packages) if isinstance(value, FunctionType) else ():
                yield from _reached(used, packages, seen)


def _used_by(function: FunctionType, packages: set[str]) -> list[Any]:
    """Return the values that a function may read, also as attributes of the packages' modules."""
    names, spaces = _names_in(function.__code__), [function.__globals__]
    used = [function.__defaults__, *(cell.cell_contents for cell in function.__closure__ or ())]
    for space in spaces:  # it grows
        for value in (space[name] for name in names if name in space):
            used.append(value)
            is_ours = isinstance(value, ModuleType) and value.__name__.partition(".")[0] in packages
            if is_ours and all(vars(value) is not each for each in spaces):
                spaces.append(vars(value))
    return used


def _names_in(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


@cache
def _source_hash(module: str) -> bytes:
    """Return the hash of a module's file, or nothing if it has none, as in a frozen program."""
    try:
        return sha256(Path(str(sys.modules[module].__file__)).read_bytes()).digest()
    except (AttributeError, KeyError, OSError):
        return b""
