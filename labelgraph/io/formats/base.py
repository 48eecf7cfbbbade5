"""What a file format supplies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from labelgraph.io.dataset import Dataset
from labelgraph.io.sources import Block, Request, Schema, Source


@dataclass(frozen=True, kw_only=True)
class Format:
    """How a format's files are told from others. ``name`` is the value of ``format=``."""

    name: str
    suffixes: tuple[str, ...] = ()
    #: Whether a file with no known suffix is one, given its first lines and the name of the
    #: training file's format, if there is one.
    recognises: Callable[[Source, list[str], str | None], bool] | None = None
    reads_folders: bool = False


@dataclass(frozen=True, kw_only=True)
class TableFormat(Format):
    """A format with named columns. Its labels, kinds and ids are then found as in any table."""

    #: Yields the rows in blocks of at most the given size, or with no size in one block.
    blocks: Callable[[Source, Request, int | None], Iterator[Block]]
    #: Whether the header or a companion file says which columns are labels.
    declares_labels: bool = False


@dataclass(frozen=True, kw_only=True)
class MatrixFormat(Format):
    """A format that holds X and Y themselves, with no names."""

    #: Reads a training file, given any label names.
    read: Callable[[Source, Sequence[str] | None], Dataset]
    #: Reads a later file by a schema, in chunks of at most the given size.
    chunks: Callable[[Source, Schema, int | None], Iterator[Dataset]]
