"""Saving and loading models. ``docs/model-files.md`` describes the format."""

import hashlib
import io
import json
import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

import numpy as np

import labelgraph
from labelgraph._base.files import atomic_write
from labelgraph._base.types import Array
from labelgraph.persistence import boosters, skops_parts
from labelgraph.persistence.stored_schema import without_cells

FORMAT, VERSION = "labelgraph-model", 2
HEADER, STATE, ARRAYS, PARTS = "labelgraph.json", "state.json", "arrays.bin", "parts.skops"
#: A file that would unpack to more bytes than this is refused unread.
MAX_BYTES = 2**34

FilePath = str | os.PathLike[str]


class ModelFileError(ValueError):
    """A model cannot be saved, or a file cannot be loaded; the message says why."""


def save(
    model: Any,
    path: FilePath,
    *,
    trusted: Iterable[Any] = (),
    metadata: Mapping[str, Any] | None = None,
) -> None:
    """Write a model to a file, which appears whole or not at all.

    Whatever ``load`` would not open is refused now, by name.

    Parameters
    ----------
    model : estimator
        Any labelgraph estimator, or a pipeline or a parameter search that holds one.
    path : str or path
        By convention it ends in ``.lg``.
    trusted : list of classes, functions or their full names, optional
        Your own code that the model holds. ``load`` needs the same list.
    metadata : dict, optional
        Anything that JSON can hold. ``model_info`` returns it. In a default model's ``"schema"``,
        the values of a table's categories are replaced by digests.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from labelgraph import CRF, make_graph_classification
    >>> X, Y = make_graph_classification(100, return_X_y=True)
    >>> model = CRF().fit(X, Y)
    >>> with TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/model.lg")
    ...     loaded = load(f"{folder}/model.lg")
    >>> bool((loaded.predict_proba(X) == model.predict_proba(X)).all())
    True
    """
    if not hasattr(model, "get_params") or isinstance(model, type):
        raise TypeError(f"save takes an estimator, then a path; got a {type(model).__name__}.")
    names = skops_parts.trusted_names(trusted)
    with atomic_write(path) as draft:
        try:
            members = _members(model, names)
            _build(members, names, VERSION)
        except ValueError as error:
            raise ModelFileError(f"Cannot save the model: {str(error).rstrip('.')}.") from error
        packages = ("numpy", "scipy", "scikit-learn")
        header = {
            "format": FORMAT,
            "version": VERSION,
            "model": type(model).__name__,
            "written_by": {"labelgraph": labelgraph.__version__}
            | {package: version(package) for package in packages},
            "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in members.items()},
            "metadata": without_cells(dict(metadata or {}), model),
        }
        with ZipFile(draft, "w") as archive:
            for name, data in {HEADER: json.dumps(header, indent=1).encode(), **members}.items():
                archive.writestr(ZipInfo(name), data, ZIP_DEFLATED, compresslevel=1)


def load(path: FilePath, *, trusted: Iterable[Any] = ()) -> Any:
    """Return the model in a file that ``save`` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path
    trusted : list of classes, functions or their full names, optional
        Other code that the file may import and use.

    Raises
    ------
    ModelFileError
        If the file is damaged, is not a model, is of a newer format, or needs untrusted code.
    """
    names = skops_parts.trusted_names(trusted)
    with _opened(path) as (archive, header):
        members = {name: archive.read(name) for name in header["sha256"]}
        for name, data in members.items():
            if hashlib.sha256(data).hexdigest() != header["sha256"][name]:
                raise ValueError(f"it is damaged: {name} does not match its checksum")
        then, now = header["written_by"]["scikit-learn"], version("scikit-learn")
        if PARTS in members and then.split(".")[:2] != now.split(".")[:2]:
            warnings.warn(
                f"{path} holds estimators of scikit-learn {then}, and this is {now}. They may "
                f"fail or answer differently; fit again, or install scikit-learn=={then}.",
                stacklevel=2,
            )
        return _build(members, names, header["version"])


def model_info(path: FilePath) -> dict[str, Any]:
    """Return a model file's header, without loading the model.

    It has the class of the ``model``, the format's ``version``, the versions of the packages that
    it was ``written_by``, and the ``metadata`` given to ``save``.
    """
    with _opened(path) as (_, header):
        return {key: header[key] for key in ("model", "version", "written_by", "metadata")}


def is_model_file(path: FilePath) -> bool:
    """Whether a file begins as a model does: as a ZIP archive with our header first."""
    with open(path, "rb") as file:
        start = file.read(64)
    return start.startswith(b"PK") and HEADER.encode() in start


@contextmanager
def _opened(path: FilePath) -> Iterator[tuple[ZipFile, dict[str, Any]]]:
    """Yield the archive and its header, and word whatever goes wrong in reading them."""
    with open(path, "rb") as file:
        try:
            with ZipFile(file) as archive:
                yield archive, _header(archive)
        except Warning:
            raise
        except BadZipFile as error:
            cause = "cut short or damaged" if is_model_file(path) else "not a labelgraph model"
            raise ModelFileError(f"Cannot load {path}: it is {cause}.") from error
        except ValueError as error:
            raise ModelFileError(f"Cannot load {path}: {str(error).rstrip('.')}.") from error
        except (AttributeError, ImportError) as error:
            raise ModelFileError(
                f"Cannot load {path}: it is damaged, or needs other packages or versions than "
                f"those installed ({error}). model_info gives the versions that wrote it."
            ) from error
        except Exception as error:  # arbitrary bytes can fail in any way
            raise ModelFileError(f"Cannot load {path}: it is damaged ({error!r}).") from error


def _header(archive: ZipFile) -> dict[str, Any]:
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise ValueError(f"it would unpack to more than the limit of {MAX_BYTES >> 30} GB")
    header = json.loads(archive.read(HEADER)) if HEADER in archive.namelist() else {}
    if header.get("format") != FORMAT:
        raise ValueError("it is not a labelgraph model")
    if header["version"] > VERSION:
        raise ValueError(
            f"it has format {header['version']}, and labelgraph {labelgraph.__version__} reads up "
            f"to format {VERSION}. Upgrade labelgraph"
        )
    return header


def _members(model: Any, trusted: frozenset[str]) -> dict[str, bytes]:
    from labelgraph.persistence.state import Encoder

    encoder, arrays = Encoder(), io.BytesIO()
    state = {"model": encoder.encode(model, "model"), "records": encoder.records}
    for array in encoder.arrays:
        # A view keeps its order in memory, on which the last bits of a product depend.
        np.save(arrays, array if array.flags.forc else array.copy("K"), allow_pickle=False)
    members = {STATE: json.dumps(state, separators=(",", ":")).encode(), ARRAYS: arrays.getvalue()}
    if encoder.parts:
        members[PARTS] = skops_parts.pack(encoder.parts, trusted)
    if sum(map(len, members.values())) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 30} GB")
    return members


def _build(members: dict[str, bytes], trusted: frozenset[str], format_version: int) -> Any:
    from labelgraph.persistence.state import decode  # a header alone needs no scikit-learn

    state = json.loads(members[STATE])
    parts = skops_parts.unpack(members[PARTS], trusted) if PARTS in members else []
    boosters.check_trusted(state["records"], trusted)
    arrays = list(_arrays(members[ARRAYS]))
    return decode(state["model"], state["records"], arrays, parts, format_version)


def _arrays(data: bytes) -> Iterator[Array]:
    """Read ``.npy`` arrays that follow each other, allocating no more than is there."""
    stream = io.BytesIO(data)
    while stream.tell() < len(data):
        np.lib.format.read_magic(stream)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
        size = math.prod(shape) * dtype.itemsize
        if dtype.hasobject or not 0 <= size <= len(data) - stream.tell():
            raise ValueError(f"it is damaged: an array claims the shape {shape} and type {dtype}")
        view = np.ndarray(shape, dtype, data, stream.tell(), order="F" if fortran_order else "C")
        stream.seek(size, io.SEEK_CUR)
        yield view.astype(dtype.newbyteorder("="), order="K")
