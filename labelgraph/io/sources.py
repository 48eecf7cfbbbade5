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
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar

from labelgraph._base.suggestions import did_you_mean
from labelgraph._base.types import Matrix
from labelgraph.io.formats.libsvm_lines import looks_like_libsvm
from labelgraph.labels.names import listing
from labelgraph.preprocessing.spelling import folded

#: How a file was read, as plain JSON data; see ``Dataset.schema``.
Schema: TypeAlias = dict[str, Any]
Item = TypeVar("Item")

FORMATS = ("arff", "libsvm", "extreme", "matlab", "csv", "excel", "parquet", "jsonl", "fasttext")
_SUFFIXES = {
    ".arff": "arff",
    ".mat": "matlab",
    ".csv": "csv",
    ".tsv": "csv",
    ".tab": "csv",
    ".xlsx": "excel",
    ".xlsm": "excel",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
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
    """A file, with the options of ``read_dataset`` that say how it is written."""

    path: Path
    format: str | None = None
    encoding: str = "utf-8-sig"
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    columns: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise ValueError(
                f"format must be one of {listing(FORMATS, len(FORMATS))}; got {self.format!r}."
            )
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

    @property
    def unpacked(self) -> Path:
        """The path without the suffix of its compression."""
        return self.path.with_suffix("") if self.path.suffix.lower() in _OPENERS else self.path

    def binary(self) -> IO[bytes]:
        opener = _OPENERS.get(self.path.suffix.lower())
        return opener(self.path) if opener else self.path.open("rb")

    def text(self) -> IO[str]:
        return io.TextIOWrapper(self.binary(), self.encoding)

    def find_format(self, trained_on: str | None = None) -> str:
        """Go by the option, else by the suffix, else by the first lines."""
        if self.path.is_dir():
            return "parquet"
        suffix = self.unpacked.suffix.lower()
        if known := self.format or _SUFFIXES.get(suffix):
            return known
        if suffix in (".xls", ".ods", ".numbers"):
            raise ValueError(f"{suffix} files are not read; save the sheet as .xlsx or .csv.")
        with self.text() as stream:
            lines = (line.strip() for line in stream)
            start = list(islice((line for line in lines if line[:1] not in "#%"), 20))
        if not start:
            raise ValueError("the file is empty.")
        if start[0].lower().startswith("@relation"):
            return "arff"
        if re.match(r"\{|\[\s*(\{|$)", start[0]):
            return "jsonl"
        # In a table of such labels, the first line is a header, or else columns are given.
        has_labels = ["__label__" in line for line in start]
        is_plain_text = " " in start[0] and not re.search(r"[\t,;|]", start[0])
        is_labelled = has_labels[0] or (is_plain_text and any(has_labels))
        if (is_labelled or trained_on == "fasttext") and not self.columns:
            return "fasttext"
        if re.fullmatch(r"\d+\s+\d+\s+\d+", start[0]):
            return "extreme"
        return "libsvm" if looks_like_libsvm(start) else "csv"


@dataclass
class Block:
    """Consecutive rows of a file with named columns, before their kinds are known.

    ``cells`` is a DataFrame, indexed by line. A sparse file keeps its plain numbers apart, in
    ``numbers``. ``notes`` is what the format itself states, under the keys of a schema.
    """

    cells: Any
    numbers: Matrix = None
    number_names: Sequence[str] = ()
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
            "or set encoding, for example to 'cp1252' or 'utf-16'."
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


def is_table_name(name: str) -> bool:
    """Whether a name ends as that of a file with named columns does."""
    suffix = Source(Path(name)).unpacked.suffix.lower()
    return suffix in (".txt", *_SUFFIXES) or name.lower().endswith(".zip")


def batches(items: Iterable[Item], size: int | None) -> Iterator[list[Item]]:
    """Yield lists of ``size`` items, or one list of them all."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def line_batches(stream: IO[str], size: int, first: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Yield lists of ``size`` lines, each after the number of its first line."""
    return zip(count(first, size), batches(stream, size), strict=False)


def match_names(wanted: Iterable[str], present: Iterable[str]) -> dict[str, str]:
    """Map each wanted name that is present to its spelling there. An exact match comes first."""
    wanted, exact = list(wanted), dict.fromkeys(present)
    loose = {folded(name): name for name in exact.keys() - set(wanted)}
    found = {name: name if name in exact else loose.get(folded(name)) for name in wanted}
    return {name: spelling for name, spelling in found.items() if spelling is not None}


def distinct_names(names: Sequence[str]) -> list[str]:
    """Number a header's repeats: the second ``tag`` becomes ``tag (repeat 1)``."""
    seen = Counter[str]()
    distinct = []
    for name in names:
        distinct.append(f"{name} (repeat {seen[name]})" if seen[name] else name)
        seen[name] += 1
    return distinct


def repeats_of(names: Iterable[str], present: Iterable[str]) -> list[str]:
    """Return the columns whose header repeated one of these names."""
    wanted = set(map(folded, names))
    repeats = filter(None, (re.fullmatch(r"(.*) \(repeat \d+\)", name) for name in present))
    return [repeat[0] for repeat in repeats if folded(repeat[1]) in wanted]


def require_names(wanted: Sequence[str], present: Sequence[str]) -> dict[str, str]:
    """As ``match_names``, but every name must be there."""
    found = match_names(wanted, present)
    if missing := [name for name in wanted if name not in found]:
        hint = did_you_mean(missing[0], present) or f" The columns are {listing(present, 8)}."
        raise ValueError(f"there is no column {listing(missing)}.{hint}")
    return found
