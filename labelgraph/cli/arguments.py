"""Each command's own options, examples and help."""

import argparse
import ast
import re
import sys
import textwrap
from pathlib import Path
from typing import Any, NoReturn

import labelgraph
from labelgraph.cli.audit import add_audit_options, add_correct_options
from labelgraph.cli.calibrate import add_guarantees
from labelgraph.cli.explain import add_explain_options
from labelgraph.cli.options import (
    add_encoder,
    add_groups,
    add_inference,
    add_keep,
    add_min_count,
    add_model_and_data,
    add_output,
    add_pairs,
    add_reading,
    add_running,
    known_label,
    positive_integer,
)


def _methods() -> str:
    """List the estimators. The package's stub names them, and reading it imports none."""
    stub = ast.parse(Path(__file__).parents[1].joinpath("__init__.pyi").read_text("utf-8"))
    names = [
        alias.name
        for line in stub.body
        if isinstance(line, ast.ImportFrom) and re.match(r"learners\.[a-z]\w*\.", line.module or "")
        for alias in line.names
    ]
    others = [name for name in names if name != "LabelGraphClassifier"]
    listed = textwrap.fill(", ".join(["LabelGraphClassifier (the default)", *others]), 76)
    return f"methods:\n{textwrap.indent(listed, '  ')}"


METHODS = _methods()
FIGURES = ("graph", "cooccurrence", "confusion", "calibration", "acceptance", "explain")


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
    for add in (
        _inspect,
        _fit,
        _audit,
        _correct,
        _calibrate,
        _predict,
        _explain,
        _evaluate,
        _compare,
        _plot,
        _report,
        _demo,
        _compile,
    ):
        printing = add(commands).add_argument_group("printing")
        if add not in (_demo, _compile):
            printing.add_argument("--json", action="store_true", help="print JSON, not prose")
        printing.add_argument("--traceback", action="store_true", help="show where an error arose")
    return parser


def _inspect(commands: Any) -> Any:
    parser = _command(
        commands,
        "inspect",
        "show how a data file is read and what its labels are like, or describe a model",
        "movies.csv --labels genres",
        "movies.csv --labels genres -o constraints.toml",
        "emotions-train.arff --json",
        "model.lg",
    )
    parser.add_argument("data", type=Path, metavar="file", help="a data file or a model file")
    add_output(parser, "write the constraints that the labels suggest to this .toml file")
    broken = "the share of its rows that may break a suggested constraint (default: 0)"
    parser.add_argument("--tolerance", type=float, default=0.0, metavar="SHARE", help=broken)
    add_min_count(parser)
    add_reading(parser, training=True)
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
        "tickets.csv --labels topics --encoder intfloat/e5-small-v2 -o model.lg",
        "papers.csv --labels subjects --path-separator / -o model.lg",
        "papers.csv --labels subjects --hierarchy subjects.csv -o model.lg",
        "books.parquet --labels subjects --min-count 3 -o model.lg",
        "yeast.arff --method 'CRF(graph=full, C=10)' -o model.lg",
    )
    parser.epilog += f"\n\n{METHODS}"
    files = "a table, or an ARFF, LIBSVM or MATLAB file; further files add their rows"
    parser.add_argument("data", type=Path, nargs="+", help=files)
    add_output(parser, "the model file to write", required=True)
    parser.add_argument("--method", help="a method's name, with any parameters in brackets")
    add_encoder(parser)
    add_groups(parser)
    parser.add_argument("--weights", metavar="COLUMN", help="how much each row counts")
    aside = "leave a random share of the first file's rows out, for calibrate and evaluate"
    parser.add_argument("--hold-out", type=float, metavar="SHARE", help=aside)
    add_min_count(parser)
    add_inference(parser)
    add_running(parser)
    add_reading(parser, training=True)
    return parser


def _audit(commands: Any) -> Any:
    parser = _command(
        commands,
        "audit",
        "rank a file's rows by how likely their tags are to be wrong, and suggest corrections",
        "movies.csv --labels genres -o audit.xlsx",
        "visits.csv --labels codes --groups patient --keep date notes -o audit.csv",
        "logits.csv --labels tags --method 'CRF(unary=logits)' -o audit.csv",
    )
    add_audit_options(parser)
    return parser


def _correct(commands: Any) -> Any:
    parser = _command(
        commands,
        "correct",
        "write a data file with the corrections that are marked in its audit",
        "movies.csv audit.xlsx --labels genres -o corrected.csv",
        "movies.csv audit.xlsx --labels genres --min-score 0.9 -o corrected.csv",
    )
    add_correct_options(parser)
    return parser


def _calibrate(commands: Any) -> Any:
    parser = _command(
        commands,
        "calibrate",
        "find which predictions need no review, with a guarantee, and store that in the model",
        "model.lg unseen.csv --precision 0.9",
        "model.lg unseen.csv --tag-precision 0.95 --confidence 0.99",
        "model.lg unseen.csv --coverage 0.9 --max-length 5 -o calibrated.lg",
    )
    rows = "labelled rows that the model has not seen, or the training file after fit --hold-out"
    add_model_and_data(parser, rows)
    add_output(parser, "the model file to write (default: the model's own)")
    add_guarantees(parser)
    add_inference(parser)
    add_reading(parser, training=False)
    return parser


def _predict(commands: Any) -> Any:
    parser = _command(
        commands,
        "predict",
        "write each row's labels, and the probability of that whole set",
        "model.lg new.csv -o out.csv",
        "model.lg new.csv --probabilities --top-k 3 -o out.xlsx",
        "model.lg new.csv --top-labels 10 -o out.parquet",
        "model.lg new.csv --keep title author -o review.xlsx",
        "model.lg new.csv --known comedy=1 --constraints rules.toml",
    )
    parser.epilog += (
        '\n\na file of constraints:\n  implies = [["sitcom", "comedy"]]\n'
        '  excludes = [["horror", "children"]]\n  exactly_one = [["short", "feature"]]\n'
        '  at_least = 1\n  at_most = [{k = 2, labels = ["action", "crime", "war"]}]'
    )
    add_model_and_data(parser, "rows with the training file's feature columns")
    add_output(parser, ".csv, .tsv, .jsonl, .xlsx or .parquet (default: print CSV)")
    add_keep(parser)
    add = parser.add_argument
    add("--probabilities", action="store_true", help="add each label's probability")
    for option, what in ("--top-k", "sets"), ("--top-labels", "labels"):
        help = f"add the K most probable {what}"
        add(option, type=positive_integer, default=0, metavar="K", help=help)
    add_pairs(
        parser, "--known", "LABEL=1", known_label, "labels that are on (1) or off (0) in all rows"
    )
    add("--deepest", action="store_true", help="in a taxonomy, leave out the ancestors of a tag")
    add("--known-in-file", action="store_true", help="keep the file's own labels, and add the rest")
    add("--chunk-rows", type=positive_integer, metavar="N", help="rows to hold in memory at once")
    add_inference(parser)
    add_reading(parser, training=False, labelled=False)
    return parser


def _explain(commands: Any) -> Any:
    parser = _command(
        commands,
        "explain",
        "show the words or columns, and the other labels, that moved a row's labels",
        "model.lg new.csv --row 3",
        "model.lg new.csv --id 62 --label comedy -o why.png",
        "model.lg --text 'A ghost tells a joke'",
    )
    add_explain_options(parser)
    return parser


def _evaluate(commands: Any) -> Any:
    parser = _command(
        commands,
        "evaluate",
        "score a model on a file with true labels",
        "model.lg test.csv --per-label",
        "model.lg test.csv --decision f1_macro --metrics macro_f1 --json",
    )
    add_model_and_data(parser, "labelled rows that the model was not fitted on")
    usual = "such as micro_f1, precision_at_10 or ndcg_at_3 (default: all)"
    parser.add_argument("--metrics", nargs="+", metavar="NAME", help=usual)
    parser.add_argument("--per-label", action="store_true", help="add a table of the labels")
    add_inference(parser)
    add_reading(parser, training=False)
    return parser


def _compare(commands: Any) -> Any:
    parser = _command(
        commands,
        "compare",
        "cross-validate methods on a file, or compare inference engines on a model",
        "movies.csv --labels genres",
        "yeast.arff --methods MLkNN 'CRF(graph=full)' --folds 10 --plot methods.png",
        "test.csv --model model.lg --engines exhaustive greedy 'Beam(4)'",
        "grid.uai --engines auto gibbs --efforts 0.1 1 10 --plot effort.png",
    )
    parser.epilog += f"\n\n{METHODS}"
    parser.add_argument("data", type=Path, help="a data file, or a graphical model in a .uai file")
    add_output(parser, "also write the results: .csv, .tsv, .jsonl, .xlsx or .parquet")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="also draw them: .png, .svg, .pdf"
    )
    methods = parser.add_argument_group("comparing methods")
    add = methods.add_argument
    add("--methods", nargs="+", metavar="METHOD", help="the first is the baseline (default: four)")
    add("--folds", type=positive_integer, metavar="K", help="default: 5")
    add("--metrics", nargs="+", metavar="NAME", help="default: the usual five")
    add_groups(methods)
    add_min_count(methods)
    add = parser.add_argument_group("comparing engines").add_argument
    add("--model", type=Path, metavar="FILE", help="the fitted model whose engines to compare")
    add("--engines", nargs="+", metavar="ENGINE", help="default: all")
    evidence = "for a .uai file (default: the .evid file of its name, if there is one)"
    add("--evidence", type=Path, metavar="FILE", help=evidence)
    efforts = "run each engine at these multiples of its budget, and plot against them"
    add("--efforts", type=float, nargs="+", metavar="X", help=efforts)
    seconds = "the time for one run's rows; on a wide model a row may take 20 times it (default: 1)"
    add("--max-seconds", type=float, metavar="S", help=seconds)
    add_encoder(parser)
    add_running(parser)
    add_reading(parser, training=True)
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
    add_model_and_data(parser, "rows to draw; the graph needs none", nargs="?")
    add_output(parser, ".png, .svg or .pdf", required=True)
    parser.add_argument("--figure", choices=FIGURES, default="graph", help="default: graph")
    parser.add_argument(
        "--row", type=positive_integer, default=1, help="the row to explain, from 1"
    )
    add_inference(parser)
    add_reading(parser, training=False)
    return parser


def _report(commands: Any) -> Any:
    parser = _command(
        commands,
        "report",
        "write one HTML page about a model, its labels and its errors",
        "model.lg test.csv -o report.html",
        "model.lg test.csv --show-texts --errors 25 -o review.html",
    )
    add_model_and_data(parser, "labelled rows that the model was not fitted on")
    add_output(parser, "the .html file to write", required=True)
    parser.add_argument("--title", help="the page's heading")
    parser.add_argument(
        "--show-texts",
        action="store_true",
        help="show the texts or columns of the errors, and the words behind each mistake",
    )
    parser.add_argument(
        "--errors",
        dest="n_errors",
        type=positive_integer,
        metavar="N",
        help="how many wrong rows to show (default: 10)",
    )
    add_inference(parser)
    add_reading(parser, training=False)
    return parser


def _demo(commands: Any) -> Any:
    summary = "compare models and engines on bundled data, and draw the learned graph"
    parser = _command(commands, "demo", summary, "-o graph.svg")
    add_output(parser, ".png, .svg or .pdf (default: %(default)s)", default="label-graph.png")
    return parser


def _compile(commands: Any) -> Any:
    summary = "compile the inner loops now, as when building an image, and not on first use"
    parser = _command(commands, "compile", summary, "", "--default-only")
    parser.add_argument(
        "--default-only", action="store_true", help="only those that the default model needs"
    )
    return parser


def _command(commands: Any, name: str, summary: str, *examples: str) -> Any:
    return commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=_examples(*(f"{name} {example}".strip() for example in examples)),
    )


def _examples(*lines: str) -> str:
    return "\n  labelgraph ".join(["examples:", *lines])
