"""The ``calibrate`` command, and a model's guarantees as prose."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from labelgraph.cli.options import positive_integer

Summary = dict[str, Any]

_NAMES = {"sets": "Whole sets", "tags": "Single tags", "lists": "Lists of sets"}
_OPTIONS = (
    "precision",
    "tag_precision",
    "coverage",
    "confidence",
    "max_length",
    "replace",
    "groups",
    "known_labels",
)


def add_guarantees(parser: Any) -> None:
    add = parser.add_argument_group("guarantees (default: --precision 0.9)").add_argument
    rate = {"type": float, "metavar": "RATE"}
    add("--precision", help="accept whole sets that are right at this rate", **rate)
    add("--tag-precision", help="accept single tags that are right at this rate", **rate)
    add("--confidence", help="how surely each precision holds (default: 0.95)", **rate)
    add("--coverage", help="list the sets among which the true one is at this rate", **rate)
    longest = "a longer list is cut and flagged (default: 20)"
    add("--max-length", type=positive_integer, metavar="N", help=longest)
    add("--replace", action="store_true", help="remove the model's earlier guarantees")
    together = "of the rows with the same value, only one counts (default: the column that fit had)"
    add("--groups", metavar="COLUMN", help=together)
    given = "labels that new rows will have already, for predict --known-in-file"
    add("--known-labels", nargs="+", metavar="LABEL", help=given)


def guarantee_options(options: Namespace) -> dict[str, Any]:
    """Return the keywords of ``calibrate_file``, and refuse any that would do nothing."""
    given = {name: value for name in _OPTIONS if (value := getattr(options, name)) is not None}
    if "max_length" in given and "coverage" not in given:
        raise ValueError("--max-length goes with --coverage.")
    if given.keys() & set(_OPTIONS[:4]) == {"coverage", "confidence"}:
        raise ValueError("--confidence goes with --precision or --tag-precision.")
    return given


def calibrated(summary: Summary) -> Iterator[str]:
    """Describe a model that was just calibrated."""
    yield from guarantees(summary)
    for kind in summary["removed"]:
        yield f"The earlier guarantee for {_NAMES[kind].lower()} was removed."
    yield f"Wrote {summary['output']}"


def guarantees(summary: Summary) -> Iterator[str]:
    """Say what each guarantee promises, and what it did on its calibration rows."""
    for kind, each in summary.get("guarantees", {}).items():
        if kind == "lists":
            promise = f"{_percent(each['coverage'])} coverage"
        else:
            rates = _percent(each["precision"]), _percent(each["confidence"])
            promise = "{} precision with {} confidence".format(*rates)
        yield f"{_NAMES[kind]}, at {promise}, calibrated on {each['rows']:,} rows:"
        if each["known_labels"]:
            yield f"  It is for predict --known-in-file, given {', '.join(each['known_labels'])}."
        if each["void"]:
            yield f"  It no longer holds, since {each['void']}."
        else:
            yield from _lists(each) if kind == "lists" else _accepted(each, kind)


def _accepted(each: Summary, kind: str) -> Iterator[str]:
    if each["threshold"] is not None:
        what = "rows" if kind == "sets" else "predicted tags"
        yield (
            f"  {each['accepted']:.1%} of the {what} are accepted, from a probability of "
            f"{each['threshold']:.3g}; {each['right']:.1%} of those are right."
        )
    elif each["rows_needed"]:
        yield f"  Nothing is accepted. It would take about {each['rows_needed']:,} such rows."
    else:
        other = ", or --tag-precision" * (kind == "sets")
        yield f"  Nothing is accepted, and more rows would hardly help. Try a lower rate{other}."


def _lists(each: Summary) -> Iterator[str]:
    covered, longest = f"{each['covered']:.1%} of the", each["max_length"]
    if "mean_length" not in each:
        yield f"  {covered} uncut lists hold the true set. Any over {longest} is cut and flagged."
        return
    length = f"They have {each['mean_length']:.1f} sets on average."
    yield f"  {each['covered_as_cut']:.1%} of the lists hold the true set. {length}"
    if each["too_long"]:
        cut = f"{each['too_long']:.1%} are cut at {longest}, and flagged."
        yield f"  {cut} Uncut, {covered} lists would hold it."


def _percent(rate: float) -> str:
    return f"{100 * rate:.10g}%"
