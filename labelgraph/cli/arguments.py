"""The commands' options and help."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any, NoReturn

import labelgraph

METHODS = """\
methods:
  LabelGraphClassifier (the default), BinaryRelevance, ClassifierChain,
  ProbabilisticClassifierChain, EnsembleClassifierChain, LabelPowerset, RAkEL,
  MLkNN, IBLR, CHF, HierarchyForest, MMOC, RankSVM, BPMLL, MLTSVM,
  StructuralTwinSVM, MLCRF, CRF"""
FIGURES = ("graph", "cooccurrence", "confusion", "calibration", "explain")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        plain = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=plain, allow_abbrev=False, **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        # argparse would take the pair -1=unknown for an option, unless it has a space.
        words = sys.argv[1:] if args is None else args
        spaced = [re.sub(r"^(?=-+[\d.]*=(?:[01?]|unknown)$)", " ", word) for word in words]
        return super().parse_known_args(spaced, namespace)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    parser = _Parser(
        prog="labelgraph",
        description="Multi-label classification on graphs of labels.",
        epilog=_examples(
            "fit movies.csv --labels genres -o model.lg",
            "predict model.lg new.csv -o out.csv",
            "predict --help",
        ),
    )
    parser.add_argument("--version", action="version", version=labelgraph.__version__)
    commands = parser.add_subparsers(required=True, metavar="command", dest="command")
    for add in (_inspect, _fit, _predict, _evaluate, _compare, _plot, _report, _demo):
        printing = add(commands).add_argument_group("printing")
        if add is not _demo:
            printing.add_argument("--json", action="store_true", help="print JSON, not prose")
        printing.add_argument("--traceback", action="store_true", help="show where an error arose")
    return parser


def _inspect(commands: Any) -> Any:
    parser = _command(
        commands,
        "inspect",
        "show how a data file is read and what its labels are like, or describe a model",
        "movies.csv --labels genres",
        "emotions-train.arff --json",
        "model.lg",
    )
    parser.add_argument("data", type=Path, metavar="file", help="a data file or a model file")
    _add_reading(parser, training=True)
    return parser


def _fit(commands: Any) -> Any:
    parser = _command(
        commands,
        "fit",
        "fit a model to a file of features and labels",
        "movies.csv --labels genres -o model.lg",
        "movies.csv reviewed.csv --labels genres -o model.lg",
        "songs.xlsx --labels happy sad calm --kinds zip=category -o model.lg",
        "visits.csv --labels codes --groups patient --weights count -o model.lg",
        "yeast.arff --method 'CRF(graph=full, C=10)' -o model.lg",
    )
    parser.epilog += f"\n\n{METHODS}"
    files = "a table, or an ARFF, LIBSVM or MATLAB file; further files add their rows"
    parser.add_argument("data", type=Path, nargs="+", help=files)
    _add_output(parser, "the model file to write", required=True)
    parser.add_argument("--method", help="a method's name, with any parameters in brackets")
    _add_groups(parser)
    parser.add_argument("--weights", metavar="COLUMN", help="how much each row counts")
    _add_inference(parser)
    _add_running(parser)
    _add_reading(parser, training=True)
    return parser


def _predict(commands: Any) -> Any:
    parser = _command(
        commands,
        "predict",
        "write each row's labels, and the probability of that whole set",
        "model.lg new.csv -o out.csv",
        "model.lg new.csv --probabilities --top-k 3 -o out.xlsx",
        "model.lg new.csv --known comedy=1 --constraints rules.toml",
    )
    parser.epilog += (
        '\n\na file of constraints:\n  implies = [["sitcom", "comedy"]]\n'
        '  excludes = [["horror", "children"]]\n  exactly_one = [["short", "feature"]]\n'
        '  at_least = 1\n  at_most = [{k = 2, labels = ["action", "crime", "war"]}]'
    )
    _add_model_and_data(parser, "rows with the training file's feature columns")
    _add_output(parser, ".csv, .tsv, .jsonl, .xlsx or .parquet (default: print CSV)")
    add = parser.add_argument
    add("--probabilities", action="store_true", help="add each label's probability")
    add("--top-k", type=_positive, default=0, metavar="K", help="add the K most probable sets")
    _add_pairs(
        parser, "--known", "LABEL=1", _known, "labels that are on (1) or off (0) in all rows"
    )
    add("--known-in-file", action="store_true", help="keep the file's own labels, and add the rest")
    add("--chunk-rows", type=_positive, metavar="N", help="rows to hold in memory at once")
    _add_inference(parser)
    _add_reading(parser, training=False, labelled=False)
    return parser


def _evaluate(commands: Any) -> Any:
    parser = _command(
        commands,
        "evaluate",
        "score a model on a file with true labels",
        "model.lg test.csv --per-label",
        "model.lg test.csv --decision f1_macro --metrics macro_f1 --json",
    )
    _add_model_and_data(parser, "labelled rows that the model was not fitted on")
    parser.add_argument("--metrics", nargs="+", metavar="NAME", help="default: all")
    parser.add_argument("--per-label", action="store_true", help="add a table of the labels")
    _add_inference(parser)
    _add_reading(parser, training=False)
    return parser


def _compare(commands: Any) -> Any:
    parser = _command(
        commands,
        "compare",
        "cross-validate methods on a file, or compare a model's inference engines",
        "movies.csv --labels genres",
        "yeast.arff --methods MLkNN 'CRF(graph=full)' --folds 10 --plot methods.png",
        "test.csv --model model.lg --engines exhaustive greedy 'Beam(4)'",
    )
    parser.epilog += f"\n\n{METHODS}"
    parser.add_argument("data", type=Path, help="a data file")
    _add_output(parser, "also write the results: .csv, .tsv, .jsonl, .xlsx or .parquet")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="also draw them: .png, .svg, .pdf"
    )
    methods = parser.add_argument_group("comparing methods")
    add = methods.add_argument
    add("--methods", nargs="+", metavar="METHOD", help="the first is the baseline (default: four)")
    add("--folds", type=_positive, metavar="K", help="default: 5")
    add("--metrics", nargs="+", metavar="NAME", help="default: the usual five")
    _add_groups(methods)
    add = parser.add_argument_group("comparing engines").add_argument
    add("--model", type=Path, metavar="FILE", help="the fitted model whose engines to compare")
    add("--engines", nargs="+", metavar="ENGINE", help="default: all")
    _add_running(parser)
    _add_reading(parser, training=True)
    return parser


def _plot(commands: Any) -> Any:
    parser = _command(
        commands,
        "plot",
        "draw a model's label graph, its errors, or its reasons for one row",
        "model.lg -o graph.png",
        "model.lg test.csv --figure confusion -o confusion.svg",
        "model.lg new.csv --figure explain --row 3 -o why.pdf",
    )
    _add_model_and_data(parser, "rows to draw; the graph needs none", nargs="?")
    _add_output(parser, ".png, .svg or .pdf", required=True)
    parser.add_argument("--figure", choices=FIGURES, default="graph", help="default: graph")
    parser.add_argument("--row", type=_positive, default=1, help="the row to explain, from 1")
    _add_inference(parser)
    _add_reading(parser, training=False)
    return parser


def _report(commands: Any) -> Any:
    parser = _command(
        commands,
        "report",
        "write one HTML page about a model, its labels and its errors",
        "model.lg test.csv -o report.html",
    )
    _add_model_and_data(parser, "labelled rows that the model was not fitted on")
    _add_output(parser, "the .html file to write", required=True)
    parser.add_argument("--title", help="the page's heading")
    _add_inference(parser)
    _add_reading(parser, training=False)
    return parser


def _demo(commands: Any) -> Any:
    summary = "compare models and engines on bundled data, and draw the learned graph"
    parser = _command(commands, "demo", summary, "-o graph.svg")
    _add_output(parser, ".png, .svg or .pdf (default: %(default)s)", default="label-graph.png")
    return parser


def _command(commands: Any, name: str, summary: str, *examples: str) -> Any:
    return commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=_examples(*(f"{name} {example}" for example in examples)),
    )


def _examples(*lines: str) -> str:
    return "\n  labelgraph ".join(["examples:", *lines])


def _add_model_and_data(parser: Any, data: str, **options: Any) -> None:
    parser.add_argument("model", type=Path, help="a model file, from labelgraph fit")
    parser.add_argument("data", type=Path, help=data, **options)


def _add_output(parser: Any, help: str, **options: Any) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help=help, **options)


def _add_inference(parser: Any) -> None:
    add = parser.add_argument_group("choosing label sets").add_argument
    rules = "own, vote, map, marginal, f1_samples, f1_micro, f1_macro"
    add("--decision", metavar="RULE", help=f"{rules}, 'Threshold(0.3)', 'TopLabels(2)'")
    add("--engine", help="auto, exhaustive, junction_tree, greedy, 'Beam(10)' and so on")
    add("--constraints", type=Path, metavar="FILE", help="a TOML file of rules that all sets obey")


def _add_groups(parser: Any) -> None:
    help = "rows with the same value, such as one patient's, are held out together"
    parser.add_argument("--groups", metavar="COLUMN", help=help)


def _add_running(parser: Any) -> None:
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument("--jobs", type=int, metavar="N", help="cores to use; -1 is all of them")


def _add_reading(parser: Any, training: bool, labelled: bool = True) -> None:
    group = parser.add_argument_group("reading the data file")
    add = group.add_argument
    if training:
        labels = (
            "a column of tags, or a.path.into it; several label columns; the first 6 or last -6; "
            "a second table to join on the id; or an XML file"
        )
        add("--labels", nargs="+", metavar="COLUMN", help=labels)
        kinds = "correct a column to number, flag, date, category, text, id or ignored"
        _add_pairs(group, "--kinds", "COLUMN=KIND", _pair, kinds)
    elif labelled:
        add("--labels", nargs=1, metavar="FILE", help="a second table that has the labels")
    add("--label-names", type=Path, metavar="FILE", help="names for label numbers, one per line")
    add("--count-from", type=int, choices=(0, 1), help="the number of the first of those names")
    marks = "between tags (default: | ; , or a line break, as found); may be repeated"
    add("--tag-separator", action="append", type=_character, metavar="MARK", help=marks)
    meanings = "what label cells mean: ja=1 nein=0 -1=unknown, or =0 for a blank"
    _add_pairs(group, "--label-values", "CELL=MEANING", _meaning, meanings)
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


def _add_pairs(parser: Any, option: str, form: str, read: Any, help: str) -> None:
    parser.add_argument(option, nargs="+", action="extend", type=read, metavar=form, help=help)


def _pair(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form name=value")
    return name, value


def _known(text: str) -> tuple[str, int]:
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


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _character(text: str) -> str:
    return {r"\t": "\t", "tab": "\t", r"\n": "\n"}.get(text, text)
