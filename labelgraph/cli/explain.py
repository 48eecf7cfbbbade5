"""The command ``explain``: its own options, and its summary as prose."""

import textwrap
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from labelgraph.cli.options import (
    add_inference,
    add_model_and_data,
    add_output,
    add_pairs,
    add_reading,
    known_label,
    positive_integer,
)
from labelgraph.cli.printing import Summary

_MOST_CHARACTERS = 400


def add_explain_options(parser: Any) -> None:
    add_model_and_data(parser, "rows with the training file's feature columns", nargs="?")
    pick = parser.add_mutually_exclusive_group().add_argument
    pick("--row", type=positive_integer, metavar="N", help="the row to explain, from 1")
    pick("--id", help="the row to explain, by the value in its id column")
    pick("--text", help="a text to explain, in place of a file")
    labels = "the labels to explain (default: the predicted ones, and the next likeliest)"
    parser.add_argument("--label", nargs="+", action="extend", metavar="NAME", help=labels)
    reasons = "how many reasons to print for each label (default: 8)"
    parser.add_argument("--top", type=positive_integer, default=8, metavar="N", help=reasons)
    add_pairs(parser, "--known", "LABEL=1", known_label, "labels that are on (1) or off (0)")
    add_output(parser, "the figure, as .png, .svg or .pdf; or all lines, as .csv, .xlsx and so on")
    add_inference(parser)
    add_reading(parser, training=False, labelled=False)


def check_explain_options(options: Namespace) -> None:
    """Refuse anything but one of a file and a text."""
    if (options.data is None) == (options.text is None):
        raise ValueError("Give either a data file, with --row or --id, or else --text.")


def explained(summary: Summary) -> Iterator[str]:
    """List each label's strongest reasons."""
    if summary["row"]:
        yield summary["row"]
    for text in filter(None, (" ".join(text.split()) for text in summary["texts"])):
        start = text[:_MOST_CHARACTERS] + "..." * (len(text) > _MOST_CHARACTERS)
        yield from textwrap.wrap(start, 96, initial_indent="  ", subsequent_indent="  ")
    for label in summary["labels"]:
        yield f"\n{label['label']}: {label['verdict']}"
        for line in label["reasons"].itertuples():
            yield f"  {line.contribution:+6.2f}  {line.reason}"
    yield "\nThe numbers are log-odds, which lead from a label's base rate to its probability."
    if any(label["is_conditioned"] for label in summary["labels"]):
        yield "A label given as a reason has its probability before constraints and known labels."
    if summary["output"]:
        yield f"Wrote {summary['output']}"
