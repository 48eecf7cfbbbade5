"""From parsed options to a call of the library. Each command imports only what it needs."""

import io
import os
import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labelgraph._base.files import check_writable
from labelgraph.cli import audit, calibrate, explain, printing

if TYPE_CHECKING:
    from labelgraph.workflows.carried import Carried
    from labelgraph.workflows.saved_model import FileModel

_READING = (
    "labels",
    "kinds",
    "label_names",
    "count_from",
    "min_count",
    "tag_separator",
    "path_separator",
    "hierarchy",
    "label_values",
    "label_threshold",
    "columns",
    "format",
    "encoding",
    "separator",
    "decimal",
    "day_first",
    "sheet",
)


def run(options: Namespace) -> None:
    """Check the paths, which is quick, and then run the chosen command."""
    given = vars(options) | _reading(options)
    paths = {name: value for name, value in given.items() if isinstance(value, Path)}
    outputs = [paths.pop(name) for name in ("output", "plot") if name in paths]
    files = given["data"] if isinstance(given.get("data"), list) else []
    inputs = [*paths.values(), *files]
    for path in inputs:
        path.stat()
    for word in (getattr(options, "labels", None) or ())[:1]:  # it may name a second table
        inputs += filter(os.path.isfile, [word, *(path.parent / word for path in inputs)])
    for output in outputs:
        if check_writable(output).exists() and any(map(output.samefile, inputs)):
            raise ValueError(f"{output} is also an input, and is never overwritten.")
    globals()[f"_{options.command}"](options)  # each command is the function of its name


def _inspect(options: Namespace) -> None:
    from labelgraph.workflows.inspecting import inspect_file

    summary = inspect_file(options.data, _reading(options), options.output, options.tolerance)
    printing.show(summary, printing.contents, options.json)


def _fit(options: Namespace) -> None:
    from labelgraph.workflows.fitting import fit_file

    summary = fit_file(
        options.data,
        options.output,
        _reading(options),
        options.method,
        on_read=None if options.json else lambda read: printing.show(read, printing.contents),
        **_given(options, "groups", "weights", "hold_out"),
        **_inference(options),
        **_running(options),
    )
    printing.show(summary, printing.fitted, options.json)


def _audit(options: Namespace) -> None:
    from labelgraph.workflows.auditing import audit_file

    summary = audit_file(
        options.data,
        _reading(options),
        _carried(options),
        on_read=None if options.json else lambda read: printing.show(read, printing.contents),
        **_given(options, "method", "encoder", "groups", "constraints"),
        **_running(options),
    )
    printing.show(summary, audit.audited, options.json)


def _correct(options: Namespace) -> None:
    from labelgraph.workflows.correcting import correct_file

    files = options.data, options.audit, options.output
    summary = correct_file(*files, _reading(options), options.min_score, options.groups)
    printing.show(summary, audit.corrected, options.json)


def _calibrate(options: Namespace) -> None:
    wanted = calibrate.guarantee_options(options)

    from labelgraph.workflows.calibrating import calibrate_file

    saved, reading = _model(options), _reading(options)
    summary = calibrate_file(saved, options.data, reading, options.output, **wanted)
    printing.show(summary, calibrate.calibrated, options.json)


def _predict(options: Namespace) -> None:
    from labelgraph.io import write
    from labelgraph.workflows.predicting import Predictions

    output, known = options.output, _known(options)
    predictions = Predictions(
        _model(options),
        options.data,
        _reading(options),
        _carried(options),
        known=known,
        known_in_file=options.known_in_file,
        probabilities=options.probabilities,
        top_k=options.top_k,
        top_labels=options.top_labels,
        deepest=options.deepest,
        as_lists=write.keeps_lists(output) if output else options.json,
        chunk_rows=options.chunk_rows,
        verbose=sys.stderr.isatty() and bool(output or not sys.stdout.isatty()),
    )
    if output:
        write.write_table(predictions, output)
        summary = {"rows": predictions.n_rows, "exact": predictions.exact, "output": str(output)}
        if predictions.n_accepted is not None:
            summary["accepted"] = predictions.n_accepted
        printing.show(summary, printing.predicted, options.json)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    (write.write_json_lines if options.json else write.write_csv)(predictions, sys.stdout)


def _explain(options: Namespace) -> None:
    explain.check_explain_options(options)

    from labelgraph.workflows import explaining

    saved, name = _model(options), None
    if options.data:
        place = options.data, _reading(options), options.row, options.id
        row, name = explaining.row_of_file(saved, *place)
    else:
        row = explaining.row_of_text(saved, options.text)
    asked = options.label, _known(options), options.top, options.output
    summary = {"row": name} | explaining.explain_saved(saved, row, *asked)
    del summary["labels" if options.json else "contributions"]
    printing.show(summary, explain.explained, options.json)


def _known(options: Namespace) -> dict[str, int]:
    known = dict(options.known or ())
    if len(known) < len(set(options.known or ())):
        raise ValueError("--known has a label both on and off.")
    return known


def _evaluate(options: Namespace) -> None:
    from labelgraph.workflows.evaluating import evaluate_file

    summary = evaluate_file(_model(options), options.data, _reading(options), options.metrics)
    if not options.per_label:
        del summary["labels"]
    printing.show(summary, printing.scores, options.json)


def _compare(options: Namespace) -> None:
    is_uai = options.data.suffix.lower() == ".uai"
    if options.data.suffix.lower() == ".evid":
        raise ValueError("Give the .uai file, and this one as --evidence.")
    of_methods = "methods", "folds", "metrics", "groups", "kinds", "min_count"
    if is_uai:
        _refuse(options, "does not go with a UAI file", "model", "encoder", *of_methods, *_READING)
    else:
        _refuse(options, "goes with a .uai file", "evidence")
    if options.model:
        _refuse(options, "does not go with --model", *of_methods)
    elif not is_uai:
        needs = "needs --model, a model file from labelgraph fit, or else a .uai file"
        _refuse(options, needs, "engines", "efforts", "max_seconds")

    from labelgraph.io.write import write_table, writer_for
    from labelgraph.workflows import evaluating

    if options.output:
        writer_for(options.output)
    if options.plot:
        from labelgraph.workflows import plotting

        plotting.check_picture(options.plot)
    data, reading = options.data, _reading(options)
    result: Any
    if is_uai or options.model:
        running = _given(options, "efforts", "max_seconds") | {"verbose": sys.stderr.isatty()}
        if is_uai:
            evidence, running["random_state"] = options.evidence, options.seed
            summary = evaluating.compare_engines_on_uai(data, evidence, options.engines, **running)
        else:
            saved, names = _model(options), options.engines
            table = evaluating.compare_engines_on_file(saved, data, reading, names, **running)
            summary = {"engines": table}
        result = table = summary["engines"]
        prose: Any = printing.engines
    else:
        folds, running = (
            options.folds or 5,
            _running(options) | _given(options, "groups", "encoder"),
        )
        result = evaluating.compare_methods_on_file(
            data, reading, options.methods, folds=folds, metrics=options.metrics, **running
        )
        table = result.folds.set_index("model")
        summary = {"means": result.means, "t_tests": result.t_tests(), "folds": table}
        prose = printing.methods(result)
    try:
        if options.output:
            write_table([table.reset_index()], options.output)
        if options.plot:
            plotting.plot_comparison(result, options.plot, by_effort=bool(options.efforts))
    finally:  # the results of a long run are shown even if they cannot be written
        printing.show(summary, prose, options.json)


def _refuse(options: Namespace, why: str, *names: str) -> None:
    for name in _given(options, *names):
        raise ValueError(f"--{name.replace('_', '-')} {why}.")


def _plot(options: Namespace) -> None:
    from labelgraph.workflows.plotting import plot_file

    summary = plot_file(
        _model(options),
        options.figure,
        options.output,
        options.data,
        _reading(options),
        options.row,
    )
    printing.show(summary, printing.written, options.json)


def _report(options: Namespace) -> None:
    from labelgraph.workflows.reporting import report_file

    summary = report_file(
        _model(options),
        options.data,
        options.output,
        _reading(options),
        **_given(options, "constraints", "title", "show_texts", "n_errors"),
    )
    printing.show(summary, printing.written, options.json)


def _demo(options: Namespace) -> None:
    from labelgraph.workflows.demo import run_demo
    from labelgraph.workflows.plotting import check_picture

    check_picture(options.output)
    run_demo(options.output)


def _compile(options: Namespace) -> None:
    from labelgraph.workflows.compiling import compile_kernels

    folder = compile_kernels(options.default_only, verbose=sys.stderr.isatty())
    print(f"The compiled code is in {folder}")


def _model(options: Namespace) -> "FileModel":
    from labelgraph.workflows.saved_model import FileModel

    return FileModel.open(options.model, **_inference(options))


def _carried(options: Namespace) -> "Carried":
    from labelgraph.workflows.carried import Carried

    return Carried(options.keep and _names(options.keep), options.output)


def _inference(options: Namespace) -> dict[str, Any]:
    return _given(options, "engine", "decision", "constraints", "encoder")


def _running(options: Namespace) -> dict[str, Any]:
    return {"random_state": options.seed, "n_jobs": options.jobs, "verbose": sys.stderr.isatty()}


def _reading(options: Namespace) -> dict[str, Any]:
    """Return the keywords of ``read_dataset``."""
    reading = _given(options, *_READING)
    readers: dict[str, Any] = {
        "labels": _labels,
        "columns": _names,
        "kinds": dict,
        "label_values": dict,
    }
    return reading | {
        name: read(reading[name]) for name, read in readers.items() if name in reading
    }


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _names(words: list[str]) -> list[str]:
    """``a,b`` is two names, but ``"tags, all"`` is one."""
    return re.split(r",(?! )", words[0]) if len(words) == 1 else words


def _labels(words: list[str]) -> Any:
    if len(words) == 1 and words[0].lower().endswith(".xml"):
        return Path(words[0])
    first, *others = names = _names(words)
    if others:
        return names
    return int(first) if re.fullmatch(r"-?\d+", first) else first
