"""The commands ``audit`` and ``correct``: their own options, and their summaries as prose."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from labelgraph.cli.options import (
    add_encoder,
    add_groups,
    add_keep,
    add_output,
    add_reading,
    add_running,
)
from labelgraph.cli.printing import Summary, _count, _some

_TABLES = ".csv, .tsv, .jsonl, .xlsx or .parquet"
_SLIPS = {
    "missing": "a tag is missing",
    "extra": "a tag is extra",
    "both": "one is missing and another extra",
    "swapped": "a tag is swapped for a similar one",
}
_MOST_CHARACTERS = 80


def add_audit_options(parser: Any) -> None:
    parser.add_argument("data", type=Path, help="a file of features and labels, as for fit")
    add_output(parser, f"all rows, most suspect first: {_TABLES} (default: print the first ten)")
    add_keep(parser)
    parser.add_argument("--method", help="the model that judges the rows, as for fit")
    add_encoder(parser)
    constraints = "a TOML file of constraints; a row that breaks one is wrong"
    parser.add_argument("--constraints", type=Path, metavar="FILE", help=constraints)
    add_groups(parser)
    add_running(parser)
    add_reading(parser, training=True)


def add_correct_options(parser: Any) -> None:
    parser.add_argument("data", type=Path, help="the table that was audited")
    parser.add_argument("audit", type=Path, help="its audit, with yes or x in the column apply")
    add_output(parser, f"the corrected table: {_TABLES}", required=True)
    unmarked = "also apply the unmarked lines that score at least this"
    parser.add_argument("--min-score", type=float, metavar="P", help=unmarked)
    parser.add_argument("--groups", metavar="COLUMN", help="the column of groups that audit had")
    add_reading(parser, training=True)


def audited(summary: Summary) -> Iterator[str]:
    """Say how many rows seem wrong and how, and list the most suspect."""
    n_wrong, rates = round(summary["wrong_rows"]), summary["slip_rates"]
    yield f"\nRows with wrong tags, roughly: {n_wrong:,} ({sum(rates.values()):.1%})"
    yield from (f"  {slip:<36}{rates[kind]:6.1%}" for kind, slip in _SLIPS.items())
    if n_copies := summary["conflicting_copies"]:
        yield f"{_count(n_copies, 'row')} have a copy with other tags."
    yield "\nMost suspect:"
    for line in summary["most_suspect"].to_dict("records"):
        changes = [f"{verb} {_some(line[verb])}" for verb in ("add", "remove") if line[verb]]
        given = _some(line["given"]) or "no tags"
        yield f"  {line['score']:.2f}  row {line['row']}, with {given}: {'; '.join(changes)}"
        if text := " ".join(" ".join(line[name] for name in summary["texts"]).split()):
            yield f"        {text[:_MOST_CHARACTERS]}{'...' * (len(text) > _MOST_CHARACTERS)}"
    if summary["output"]:
        yield f"\nWrote {_count(summary['rows'], 'row')} to {summary['output']}"
        yield "Put yes in its column 'apply' where you agree, and run labelgraph correct."
    else:
        yield "\nWith -o FILE, all rows are written for review."


def corrected(summary: Summary) -> Iterator[str]:
    """Say what was changed, and where the labels now are."""
    changes = f"{_count(summary['added'], 'tag')} added and {summary['removed']:,} removed"
    yield f"Corrected {summary['corrected']:,} of {_count(summary['rows'], 'row')}: {changes}."
    if summary["left_out"]:
        yield f"Left out, since they restate the old labels: {_some(summary['left_out'])}"
    yield f"Wrote {summary['output']}, with the labels in {_some(summary['label_columns'])}"
