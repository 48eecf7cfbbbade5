"""Each command in a process of its own, beside the time that importing scikit-learn takes."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.sweep.measuring import TRAINING_ROWS, Job, Work
from benchmarks.sweep.readers import CASES, LABELS, written

#: Each command's words. A model's commands get one that was fitted on a thousand rows.
COMMANDS = {
    "--help": "--help",
    "demo": "demo -o {out}.png",
    "inspect": "inspect {data} --labels {labels}",
    "fit": "fit {data} --labels {labels} -o {out}.lg",
    "fit a chain": "fit {data} --labels {labels} --method ProbabilisticClassifierChain -o {out}.lg",
    "compare": "compare {data} --labels {labels} --methods BinaryRelevance CRF",
    "predict": "predict {model} {data} -o {out}.csv",
    "predict one row": "predict {model} {data} -o {out}.csv",
    "predict --top-labels": "predict {model} {data} --top-labels 3 -o {out}.csv",
    "explain": "explain {model} {data} --row 1",
    "audit": "audit {data} --labels {labels} -o {out}.csv",
    "evaluate": "evaluate {model} {data}",
    "plot": "plot {model} -o {out}.png",
    "report": "report {model} {data} -o {out}.html",
}
FILES = [case for case in CASES if case.job in ("CSV of numbers", "CSV of texts and tags")]


def _python(code: str, *arguments: str) -> Work:
    """The process prints its own status as it ends, which holds its peak memory."""
    report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    command = [sys.executable, "-c", f"{report}; {code}", *arguments]
    return partial(subprocess.run, command, check=True, capture_output=True, text=True)


def _command(words: str, place: int, folder: Path, n_rows: int) -> Work:
    case, model = FILES[place], folder / f"model-{place}.lg"
    if "{model}" in words and not model.exists():
        _command(COMMANDS["fit"].replace("{out}.lg", str(model)), place, folder, 1000)()
    values = {"data": written(case, folder, n_rows), "labels": case.labels, "model": model}
    arguments = [word.format(out=folder / "out", **values) for word in words.split()]
    return _python("import runpy; runpy.run_module('labelgraph', run_name='__main__')", *arguments)


def _start_up(_: int) -> Work:
    return _python("import sklearn.linear_model")


def command_jobs(folder: Path) -> Iterator[Job]:
    for name, words in COMMANDS.items():
        for place, case in enumerate(FILES if "{data}" in words else FILES[:1]):
            ladder = (1,) if name == "predict one row" else TRAINING_ROWS
            data = f"{case.job}, {LABELS} labels"
            if "{data}" not in words:
                ladder, data = (1,), "none"
            yield Job(
                "command", name, data, partial(_command, words, place, folder), _start_up, ladder
            )
