"""The ``labelgraph`` command: argument handling only."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import labelgraph


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    parser = argparse.ArgumentParser(
        prog="labelgraph", description="Multi-label classification on graphs of labels."
    )
    parser.add_argument("--version", action="version", version=labelgraph.__version__)
    commands = parser.add_subparsers(required=True, metavar="command")
    demo = commands.add_parser(
        "demo",
        help="compare models and engines on bundled data, and draw the learned graph",
        description="Compare models and engines on bundled data, and draw the learned graph.",
    )
    demo.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("label-graph.png"),
        help="where to write the picture: .png, .svg or .pdf (default: %(default)s)",
    )
    demo.set_defaults(run=_demo)
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except (OSError, ValueError) as error:
        print(f"labelgraph: {error}", file=sys.stderr)
        return 1
    return 0


def _demo(options: argparse.Namespace) -> None:
    from labelgraph.demo import run_demo

    run_demo(options.output)
