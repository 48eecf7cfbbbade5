"""Summaries as prose or as JSON."""

import errno
import io
import json
import math
import os
import re
import sys
import textwrap
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Any

from labelgraph.cli.calibrate import guarantees

Summary = dict[str, Any]

#: What becomes of a column of each kind.
_USES = {
    "tags": "labels, as tags",
    "text": "text, as hashed n-grams",
    "category": "category, one-hot",
    "number": "number",
    "flag": "yes/no",
    "date": "date",
    "id": "id, not a feature, copied to the output",
    "ignored": "ignored",
    "restated": "restates the labels, so left out",
    "group": "group of the row, not a feature",
    "weight": "weight of the row, not a feature",
}
_PLACES = {
    "hub": "which predicting downloads from Hugging Face if this computer lacks it",
    "folder": "a folder that predicting reads",
    "object": "which the file does not hold; give it again to predict",
}
_BLANKS = {"no": "A blank label cell means no.", "unknown": "A blank label cell means unknown."}
#: A smaller gain from another decision rule is left to the table.
_WORTH_A_CHANGE = 0.01
_N_WEAKEST = _N_SUGGESTED = 5
#: A table of more labels than the first number is cut to the second.
_MOST_LABELS, _N_FREQUENT = 200, 50
#: For each query, the prefix of its columns, a heading, and the columns to print with their names.
_ENGINE_TABLES = {
    "map": (
        "The best set",
        {
            "map_agreement": "agreement",
            "log_prob_loss": "nats lost",
            "best_found_loss": "below best found",
            "subset_accuracy": "subset accuracy",
        },
    ),
    "marginal": ("Marginals", {"marginal_error": "mean error", "max_marginal_error": "max error"}),
}


def show(
    summary: Summary, prose: Callable[[Summary], Iterable[str]], as_json: bool = False
) -> None:
    """Print a summary. The command goes on to write its files even if nobody reads it."""
    if as_json:
        text = json.dumps(_plain(summary), indent=2, allow_nan=False)
    else:
        text = printable("\n".join(prose(summary)))
    try:
        print(text, flush=True)
    except OSError as error:
        if not dropped_by_reader(error):
            raise


def prepare_streams() -> None:
    """Make any text printable: what the output's encoding lacks is escaped, as on stderr."""
    for name in "stdout", "stderr":
        if (stream := getattr(sys, name)) is None:  # as under a service or pythonw
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def dropped_by_reader(error: Exception) -> bool:
    """Whether the error is that of a closed pipe. If so, all further output is discarded."""
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    if is_closed := isinstance(error, BrokenPipeError) or (is_invalid and sys.platform == "win32"):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return is_closed


def printable(text: str) -> str:
    """Escape control characters, by which a name in a file could steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def contents(summary: Summary) -> Iterator[str]:
    """Describe a data file or a model file."""
    if "written_by" in summary:
        yield summary["method"]
        yield "Written by " + ", ".join(map(" ".join, summary["written_by"].items()))
        for name, place in summary.get("encoders", {}).items():
            yield f"Text encoder: {name}, {_PLACES[place]}"
    else:
        sizes = _count(summary["rows"], "row"), _count(summary["features"], "feature")
        yield f"Read {' and '.join(sizes)} as {summary['format']}."
    columns = summary.get("columns", {})
    uses = {kind: _USES.get(kind, kind) for kind in columns.values() if kind != "label"}
    for kind, use in uses.items():
        names = [name for name in columns if columns[name] == kind]
        yield f"  {use:<{max(map(len, uses.values()))}}  {_some(names)}"
    if key := summary.get("merged_on"):
        yield f"Lines with the same {key} were merged into one row."
    if summary.get("blank") in _BLANKS:
        yield _BLANKS[summary["blank"]]
    if "labels" in summary:
        yield f"{_count(len(summary['labels']), 'label')}: {_some(summary['labels'])}"
    if dropped := summary.get("dropped_labels"):
        rare = f"{_count(len(dropped), 'label')} that fewer than {summary['min_count']:,} rows have"
        yield f"Dropped {rare}: {_some(dropped, 100)}"
        if n_empty := summary.get("rows_with_no_label"):
            yield f"Every row stays, which makes {_count(n_empty, 'row')} with no label."
    if "taxonomy" in summary:
        yield from _taxonomy(summary["taxonomy"])
    if never_on := summary.get("never_on"):
        yield f"Never on in any row, so nothing can be learned about: {_some(never_on)}"
    if n_aside := summary.get("rows_set_aside"):
        use = "Given the first file, calibrate, evaluate, plot and report use only these."
        yield f"Set {_count(n_aside, 'row')} aside. {use}"
    yield from guarantees(summary)
    if "description" in summary:
        yield from summary["hints"]
        yield f"\n{summary['description']}"
        yield from _suggested(summary["suggested_constraints"], summary["output"])


def _suggested(table: Any, output: str | None) -> Iterator[str]:
    if len(table):
        yield "\nThe labels suggest these constraints. Use only those that you know to be true."
    for _, lines in table.groupby("kind", sort=False):
        for text in lines["text"][:_N_SUGGESTED]:
            yield from textwrap.wrap(text, 100, initial_indent="  ", subsequent_indent="      ")
        if len(lines) > _N_SUGGESTED:
            yield f"  ... and {len(lines) - _N_SUGGESTED:,} more like these"
    if output:
        yield f"Wrote {_count(len(table), 'suggestion')} to {output}, for --constraints."
    elif len(table):
        yield "With -o FILE.toml, they are all written for --constraints."


def _taxonomy(taxonomy: Summary) -> Iterator[str]:
    yield f"A taxonomy of {_count(taxonomy['levels'], 'level')}, below: {_some(taxonomy['top'])}"
    if taxonomy["several_parents"]:
        yield f"  with several parents: {taxonomy['several_parents']:,}"
    if taxonomy["groups"]:
        yield f"  only groups, not labels: {_some(taxonomy['groups'])}"
    if taxonomy["apart"]:
        yield f"  with no parent or child: {_some(taxonomy['apart'])}"


def fitted(summary: Summary) -> Iterator[str]:
    """Describe a model that was just saved."""
    yield f"Fitted {summary['method']}, with {_count(summary['edges'], 'edge')} between labels."
    if summary["constraints"]:
        yield f"Its predictions obey {_some(summary['constraints'])}."
    if summary["held_out"]:
        yield from _held_out(summary["held_out"])
    else:
        yield (
            "This method holds no rows out. To see how good it is, run `labelgraph compare` with "
            "--methods\non this file, or `labelgraph evaluate` on other labelled rows."
        )
    yield from summary["hints"]
    yield from written(summary)


def _held_out(held_out: Summary) -> Iterator[str]:
    """Tabulate the decision rules, and say what to make of them."""
    table, own, labels = held_out["scores"], held_out["decision"], held_out["labels"]
    yield f"\nScores on {_count(held_out['rows'], 'row')}, each held out while it was predicted:"
    names = {rule: f"--decision {rule}" for rule in table.index}
    names |= {own: f"{names[own]} (in use)", "constant": "best constant answer"}
    yield from _indented(table.rename(index=names), {"hamming_loss": "{:.4f}".format})
    if not held_out["beats_constant"]:
        yield (
            "\nAs far as these rows show, this model is no better than giving every row the same "
            "answer:\nno gain above is beyond sampling error. Either the features say little about "
            "the labels,\nor the rows are too few to tell.\n"
        )
        return
    yield "Higher is better, except in hamming_loss. The constant answer ignores the features."
    for metric in "micro_f1", "macro_f1", "subset_accuracy":
        best = table[metric].drop("constant").idxmax()
        old, new = table.loc[own], table.loc[best]
        if new[metric] - old[metric] >= _WORTH_A_CHANGE:
            other = "micro_f1" if metric == "subset_accuracy" else "subset_accuracy"
            yield (
                f"--decision {best} would take {metric} from {old[metric]:.3f} to "
                f"{new[metric]:.3f}, and {other} from {old[other]:.3f} to {new[other]:.3f}."
            )
    yield "`predict` and `evaluate` take --decision too, so there is no need to fit again."
    scored = labels.dropna(subset="best_f1").sort_values(["best_f1", "support"], ascending=[1, 0])
    if len(weakest := scored[scored["best_f1"] < 1][:_N_WEAKEST]):
        yield "\nThe weakest labels:"
        headings = {"support": "rows", "best_f1": "f1 with f1_macro", "constant_f1": "if always on"}
        yield from _indented(weakest.rename(columns=headings))
    yield ""


def _indented(table: Any, formatters: dict[str, Any] | None = None) -> Iterator[str]:
    text = table.to_string(
        float_format="{:.3f}".format, formatters=formatters, na_rep="-", index_names=False
    )
    return (f"  {line}" for line in text.splitlines())


def predicted(summary: Summary) -> Iterator[str]:
    """Say where the predictions are."""
    yield f"Wrote {_count(summary['rows'], 'row')} to {summary['output']}"
    if "accepted" in summary:
        share, rest = summary["accepted"] / summary["rows"], summary["rows"] - summary["accepted"]
        yield f"Accepted {summary['accepted']:,} ({share:.1%}), which leaves {rest:,} to review."


def written(summary: Summary) -> Iterator[str]:
    """Say where the output is."""
    yield f"Wrote {summary['output']}"


def scores(summary: Summary) -> Iterator[str]:
    """List the metrics."""
    constant, seen = summary["constant"], summary["trained_on"]
    leak = f", of which {seen['n_seen']:,} were trained on" if seen and seen["is_leak"] else ""
    yield f"On {_count(summary['rows'], 'row')}{leak}:"
    width = max(20, *(len(name) + 1 for name in summary["metrics"]))
    for name, value in summary["metrics"].items():
        beside = f"   (best constant answer: {constant[name]:.4f})" if name in constant else ""
        yield f"  {name:<{width}}{value:8.4f}{beside}"
    if summary["unseen_sets"] is not None:
        yield f"{summary['unseen_sets']:.1%} of the rows have a label set that no training row had."
    if whole := summary["with_unseen_tags"]:
        yield (
            f"{whole['n_unseen']:,} of the {whole['n_true']:,} true tags are not among the model's "
            "labels. Of the scores above, only those at k\ncount them as missed. Counting them, "
            f"micro_f1 is {whole['micro_f1']:.4f} and subset_accuracy is "
            f"{whole['subset_accuracy']:.4f}."
        )
    if "labels" in summary:
        table = summary["labels"]
        shown = table.nlargest(_N_FREQUENT, "support") if len(table) > _MOST_LABELS else table
        yield "\n" + shown.to_string(float_format="{:.3f}".format, index_names=False)
        if len(shown) < len(table):
            yield f"These are the most frequent of {len(table):,} labels; --json lists them all."


def methods(comparison: Any) -> Callable[[Summary], Iterable[str]]:
    """Return the prose of a comparison, with the minus sign that every code page has."""
    return lambda _: [repr(comparison).replace("(−)", "(-)")]


def engines(summary: Summary) -> Iterator[str]:
    """Tabulate the engines that answered each query, and add their notes and failures."""
    if "variables" in summary:
        given = "no evidence file"
        if summary["evidence"]:
            given = f"{summary['observed']:,} observed in {summary['evidence']}"
            given += f", over {summary['samples']:,} samples" * (summary["samples"] > 1)
        yield f"{_count(summary['variables'], 'variable')}, with {given}.\n"
    table = summary["engines"]
    for query, (heading, columns) in _ENGINE_TABLES.items():
        if len(ran := table[table[f"{query}_rows"] > 0]):
            yield from _engine_table(ran, query, heading, columns)
    if exact := table.index[table["exact"].fillna(False)].tolist():
        yield f"Exact in every answer: {', '.join(exact)}."
    remarks: dict[str, list[str]] = {}
    for engine, remark in (table["reason"] + " " + table["notes"]).str.strip().items():
        remarks.setdefault(remark, []).append(engine)
    yield from (f"{', '.join(names)}: {remark}" for remark, names in remarks.items() if remark)


def _engine_table(ran: Any, query: str, heading: str, columns: dict[str, str]) -> Iterator[str]:
    low, high = (ran[f"{query}_seconds_{end}"].map(_duration) for end in ("min", "max"))
    errors = ran.filter(columns).dropna(axis=1, how="all").round(9).rename(columns=columns)
    if "nats lost" in errors and errors["nats lost"].notna().all():
        errors = errors.drop(columns="below best found", errors="ignore")
    shown = errors.assign(
        **{"time per row": ran[f"{query}_seconds_per_row"].map(_duration)},
        spread=(low + " to " + high).where(ran[f"{query}_runs"] > 1, ""),
        runs=ran[f"{query}_runs"],
        rows=ran[f"{query}_rows"],
    )
    text = shown.to_string(float_format="{:.3g}".format, na_rep="", index_names=False)
    yield heading
    yield from map(str.rstrip, text.splitlines())
    chosen = ran.loc[ran["series"].str.lower().str.startswith("auto"), f"{query}_engine"]
    yield from (f"{name} chose {engine}." for name, engine in chosen.items())
    yield ""


def _duration(seconds: float) -> str:
    if math.isnan(seconds):
        return ""
    seconds = float(f"{seconds:.3g}")
    size, unit = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "us")
    return f"{seconds / size:g} {unit}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _some(names: list[str], width: int = 300) -> str:
    """List the names that fit in about this many characters."""
    most = 1 + bisect(list(accumulate(len(name) + 2 for name in names)), width)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" * (len(names) > most))


def _plain(value: Any) -> Any:
    """Return what strict JSON can hold: a table as a list of rows, and null for NaN or infinity."""
    if hasattr(value, "to_records"):
        value = value.reset_index(drop=not any(value.index.names)).to_dict("records")
    value = value.to_dict() if hasattr(value, "to_dict") else value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
