"""The options that several commands share, and the reading of their values."""

import argparse
from pathlib import Path
from typing import Any


def add_model_and_data(parser: Any, data: str, **options: Any) -> None:
    parser.add_argument("model", type=Path, help="a model file, from labelgraph fit")
    parser.add_argument("data", type=Path, help=data, **options)
    add_encoder(parser, "where the model's text encoder is now, if it has moved")


def add_output(parser: Any, help: str, **options: Any) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help=help, **options)


def add_inference(parser: Any) -> None:
    add = parser.add_argument_group("choosing label sets").add_argument
    rules = "own, vote, map, marginal, f1_samples, f1_micro, f1_macro"
    add("--decision", metavar="RULE", help=f"{rules}, 'Threshold(0.3)', 'TopLabels(2)'")
    add("--engine", help="auto, exhaustive, junction_tree, greedy, 'Beam(10)' and so on")
    add("--constraints", type=Path, metavar="FILE", help="a TOML file of constraints on every set")


def add_encoder(
    parser: Any, help: str = "a pretrained text encoder: a name on Hugging Face, or a folder"
) -> None:
    parser.add_argument("--encoder", metavar="NAME", help=help)


def add_groups(parser: Any) -> None:
    help = "rows with the same value, such as one patient's, are held out together"
    parser.add_argument("--groups", metavar="COLUMN", help=help)


def add_min_count(parser: Any) -> None:
    help = "drop the labels that fewer than N training rows have"
    parser.add_argument("--min-count", type=positive_integer, metavar="N", help=help)


def add_keep(parser: Any) -> None:
    help = "columns to copy to the output (default: those of text); with no names, none"
    parser.add_argument("--keep", nargs="*", action="extend", metavar="COLUMN", help=help)


def add_running(parser: Any) -> None:
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument("--jobs", type=int, metavar="N", help="cores to use; -1 is all of them")


def add_reading(parser: Any, training: bool, labelled: bool = True) -> None:
    group = parser.add_argument_group("reading the data file")
    add = group.add_argument
    if training:
        labels = (
            "a column of tags, or a.path.into it; several label columns; the first 6 or last -6; "
            "a second table to join on the id; or an XML file"
        )
        add("--labels", nargs="+", metavar="COLUMN", help=labels)
        kinds = "correct a column to number, flag, date, category, text, id or ignored"
        add_pairs(group, "--kinds", "COLUMN=KIND", _pair, kinds)
    elif labelled:
        add("--labels", nargs=1, metavar="FILE", help="a second table that has the labels")
    add("--label-names", type=Path, metavar="FILE", help="names for label numbers, one per line")
    add("--count-from", type=int, choices=(0, 1), help="the number of the first of those names")
    marks = "between tags (default: | ; , or a line break, as found); may be repeated"
    add("--tag-separator", action="append", type=_character, metavar="MARK", help=marks)
    levels = "between the levels of tags that are paths in a taxonomy, such as Science/Physics"
    add("--path-separator", type=_character, metavar="MARK", help=levels)
    if training:
        table = "the tags' taxonomy: a table with a parent and a child on each line"
        add("--hierarchy", type=Path, metavar="FILE", help=table)
    meanings = "what label cells mean: ja=1 nein=0 -1=unknown, or =0 for a blank"
    add_pairs(group, "--label-values", "CELL=MEANING", _meaning, meanings)
    least = "the least share, count or rating that means yes"
    add("--label-threshold", type=float, metavar="NUMBER", help=least)
    add("--columns", nargs="+", metavar="NAME", help="names for a table that has no header")
    add("--format", help="csv, excel, parquet, jsonl, fasttext, arff, libsvm, extreme or matlab")
    add("--encoding", help="default: UTF-8")
    add("--separator", type=_character, metavar="MARK", help="between cells (default: as found)")
    add("--decimal", choices=(".", ","), metavar="MARK", help=". or , where 1,234 is ambiguous")
    dates = "where 01/02/2024 is ambiguous"
    add("--day-first", action=argparse.BooleanOptionalAction, help=dates)
    add("--sheet", help="where several sheets would do")


def add_pairs(parser: Any, option: str, form: str, read: Any, help: str) -> None:
    parser.add_argument(option, nargs="+", action="extend", type=read, metavar=form, help=help)


def _pair(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form name=value")
    return name, value


def known_label(text: str) -> tuple[str, int]:
    name, value = _pair(text)
    if value not in ("0", "1"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in =1 or =0")
    return name.strip(), int(value)


def _meaning(text: str) -> tuple[str, int | None]:
    cell, is_pair, meaning = text.strip().rpartition("=")
    meanings = {"1": 1, "0": 0, "unknown": None, "?": None}
    if not is_pair or meaning not in meanings:
        raise argparse.ArgumentTypeError(f"{text!r} must end in =1, =0 or =unknown")
    return cell, meanings[meaning]


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _character(text: str) -> str:
    return {r"\t": "\t", "tab": "\t", r"\n": "\n"}.get(text, text)
