"""Opening a data file, and what every reader shares."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias, TypeVar

from labelgraph._base.keywords import keyword
from labelgraph._base.types import Matrix
from labelgraph.io.column_names import named_columns
from labelgraph.preprocessing.kinds import FEATURE_KINDS

#: How a file was read, as plain JSON data; see ``Dataset.schema``.
Schema: TypeAlias = dict[str, Any]
Item = TypeVar("Item")

#: The bytes that Arrow may parse in one go: enough for any batch of lines.
ARROW_BLOCK = 2**30
#: Lists and objects may be nested this deep. The exports of annotation tools need about ten.
MAX_DEPTH = 50
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_SURROGATE = re.compile(r"(?i)(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f][\da-f]{2}")
_DAMAGE = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


class DataFileError(ValueError):
    """A data file cannot be read. The message names the file, the place and the cause."""


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
        if len(names) != 1:
            raise ValueError(f"the archive holds {len(names)} files, not one; unpack it first.")
        return archive.open(names[0])


_OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


@dataclass(frozen=True)
class Source:
    """A file, with the options of ``read_dataset`` that say how to read it."""

    path: Path
    format: str | None = None
    encoding: str = "utf-8-sig"
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    columns: Sequence[str] | None = None
    keep: bool | Sequence[str] = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {self.decimal!r}.")
        if self.separator is not None and len(self.separator) != 1:
            raise ValueError(f"separator must be one character; got {self.separator!r}.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"There is no encoding {self.encoding!r}.") from None
        if isinstance(self.columns, str):
            raise ValueError(f"columns must be a list of names; got {self.columns!r}.")
        if isinstance(self.keep, str):
            raise ValueError(f"keep must be True or a list of names; got {self.keep!r}.")

    @property
    def unpacked(self) -> Path:
        """The path without the suffix of its compression."""
        return self.path.with_suffix("") if self.path.suffix.lower() in _OPENERS else self.path

    def binary(self) -> IO[bytes]:
        opener = _OPENERS.get(self.path.suffix.lower())
        return opener(self.path) if opener else self.path.open("rb")

    def text(self) -> IO[str]:
        return io.TextIOWrapper(self.binary(), self.encoding)

    def first_lines(self) -> list[str]:
        """Return up to 20 stripped lines that are neither blank nor comments."""
        with self.text() as stream:
            return list(
                islice((line for line in map(str.strip, stream) if line[:1] not in "#%"), 20)
            )


@dataclass(frozen=True)
class Request:
    """What a file is read for: ``labels`` and ``kinds`` in training, or else a schema."""

    labels: Any = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    like: Schema = field(default_factory=dict)

    @property
    def expected(self) -> list[str]:
        """The names by which a reader can tell the header, the separator or the sheet."""
        if self.like:
            features = [c["name"] for c in self.like["columns"] if c["kind"] in FEATURE_KINDS]
            return features or [column["name"] for column in self.like["columns"]]
        return named_columns(self.labels)


class Flags(NamedTuple):
    """Label columns that a sparse file declares alike, as one sparse matrix."""

    matrix: Matrix
    names: list[str]
    #: What the matrix's numbers stand for, if the columns are nominal.
    values: Sequence[str]


@dataclass
class Block:
    """Consecutive rows of a file with named columns, before their kinds are known.

    ``cells`` is a DataFrame, indexed by line. A sparse file keeps its plain numbers apart, in
    ``numbers``. ``notes`` is what the format itself states, under the keys of a schema.
    """

    cells: Any
    numbers: Matrix = None
    number_names: Sequence[str] = ()
    #: The label columns, if they are too many to be among the cells.
    flags: Flags | None = None
    #: All the names in the file's order, where some are in ``numbers``.
    order: Sequence[str] = ()
    declared: Mapping[str, Schema] = field(default_factory=dict)
    notes: Schema = field(default_factory=dict)
    #: The kinds that the format implies, which the user's own override.
    kinds: Mapping[str, str] = field(default_factory=dict)
    #: By the path of a column of label numbers, the names that the file gives them.
    class_names: Mapping[str, list[str]] = field(default_factory=dict)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with a file's contents into an error that starts with its path."""
    try:
        yield
    except DataFileError:
        raise
    except UnicodeError as error:
        raise DataFileError(
            f"{path}: the file is not text in the expected encoding ({error}). Save it as UTF-8, "
            f"or set {keyword('encoding')}, for example to 'cp1252' or 'utf-16'."
        ) from error
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise DataFileError(f"{path}: the file is damaged or cut short ({error}).") from error
    except (ValueError, OverflowError) as error:
        raise DataFileError(f"{path}: {error}") from error


def without_half_characters(text: str) -> str:
    """Replace the escape of half a character, as in a post that was cut within an emoji."""
    return _SURROGATE.sub(lambda found: found[1] or r"\ufffd", text) if "\\u" in text else text


def located(name: str | os.PathLike[str], beside: Path) -> Path:
    """Return a companion file's path: as it is given, or else from the data file's folder."""
    path, near = Path(name), beside.parent / name
    return near if near.exists() and not path.exists() else path


def batches(items: Iterable[Item], size: int | None) -> Iterator[list[Item]]:
    """Yield lists of ``size`` items, or one list of them all."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def line_batches(stream: IO[str], size: int, first: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Yield lists of ``size`` lines, each after the number of its first line."""
    return zip(count(first, size), batches(stream, size), strict=False)
