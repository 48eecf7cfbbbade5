"""The table of formats, and which of them a file has."""

from pathlib import Path

from labelgraph.io.formats import csv, excel, fasttext, json, libsvm, matlab, parquet
from labelgraph.io.formats.arff import reader as arff
from labelgraph.io.formats.base import MatrixFormat, TableFormat
from labelgraph.io.sources import Source
from labelgraph.labels.names import listing

#: A file with no known suffix has the first format that recognises it. CSV takes any.
_ORDERED: list[TableFormat | MatrixFormat] = [
    arff.FORMAT,
    json.FORMAT,
    fasttext.FORMAT,
    libsvm.EXTREME,
    libsvm.FORMAT,
    matlab.FORMAT,
    excel.FORMAT,
    parquet.FORMAT,
    csv.FORMAT,
]
FORMATS = {form.name: form for form in _ORDERED}
_BY_SUFFIX = {suffix: form for form in _ORDERED for suffix in form.suffixes}


def check_format(name: str | None) -> None:
    if name not in (None, *FORMATS):
        names = listing(sorted(FORMATS), len(FORMATS))
        raise ValueError(f"format must be one of {names}; got {name!r}.")


def find_format(source: Source, trained_on: str | None = None) -> TableFormat | MatrixFormat:
    """Go by the option, else by the suffix, else by the first lines."""
    if source.path.is_dir():
        return next(form for form in _ORDERED if form.reads_folders)
    suffix = source.unpacked.suffix.lower()
    if known := FORMATS[source.format] if source.format else _BY_SUFFIX.get(suffix):
        return known
    if suffix in (".xls", ".ods", ".numbers"):
        raise ValueError(f"{suffix} files are not read; save the sheet as .xlsx or .csv.")
    if not (start := source.first_lines()):
        raise ValueError("the file is empty.")
    return next(f for f in _ORDERED if f.recognises and f.recognises(source, start, trained_on))


def is_data_file(name: str) -> bool:
    """Whether a name ends as that of a data file does."""
    suffix = Source(Path(name)).unpacked.suffix.lower()
    return suffix in (".txt", *_BY_SUFFIX) or name.lower().endswith(".zip")
