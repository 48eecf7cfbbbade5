"""Run the sweep, write every figure to a CSV file, and print the widest gaps of each part."""

import argparse
import re
import tempfile
from itertools import chain
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.harness import THREADS, duration, hardware
from benchmarks.sweep import __doc__ as description
from benchmarks.sweep.commands import command_jobs
from benchmarks.sweep.measuring import measure
from benchmarks.sweep.models import estimator_jobs, inference_jobs
from benchmarks.sweep.readers import reader_jobs
from benchmarks.sweep.tasks import task_jobs

COLUMNS = ["part", "job", "data", "rows", "seconds", "one_row", "gap", "peak_mb"]
COLUMNS += ["growth_rows", "growth_features", "growth_labels", "note"]
#: These parts get so many times the budget: a process or a default model takes a second to start.
BUDGETS = {"command": 25, "task": 10}


def print_widest_gaps(results: pd.DataFrame, n_shown: int = 12) -> None:
    print(hardware())
    for part, lines in results.groupby("part", sort=False):
        timed, notes = lines.dropna(subset="seconds"), lines.note.fillna("").str
        print(
            f"\n### {part}: {len(timed)} timed, {notes.startswith('refused').sum()} refused, "
            f"{notes.startswith('given up').sum()} given up; median gap {timed.gap.median():,.1f}×"
            f"\n\n| job | data | rows | time | gap | peak MB | at 10× the rows |\n{'|---' * 7}|"
        )
        for line in timed.nlargest(n_shown, "gap").itertuples():
            cells = [line.job, line.data, f"{line.rows:,.0f}", duration(line.seconds)]
            cells += [f"{line.gap:,.1f}×", f"{line.peak_mb:.0f}", f"{line.growth_rows:.1f}×"]
            print("|", " | ".join(cells).replace("nan×", ""), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", default="", help="a regular expression on 'part | job | data'")
    parser.add_argument("--seconds", type=float, default=0.4, help="the budget for one run")
    parser.add_argument("--csv", type=Path, default=Path("sweep.csv"))
    parser.add_argument("--resume", action="store_true", help="keep the jobs that the file has")
    options = parser.parse_args()
    if not options.resume:
        pd.DataFrame(columns=COLUMNS).to_csv(options.csv, index=False)
    done = set(pd.read_csv(options.csv)[COLUMNS[:3]].itertuples(index=False, name=None))
    with tempfile.TemporaryDirectory() as name, threadpool_limits(THREADS):
        files = chain(task_jobs(Path(name)), reader_jobs(Path(name)), command_jobs(Path(name)))
        for job in chain(estimator_jobs(), inference_jobs(), files):
            if job[:3] not in done and re.search(options.only, " | ".join(job[:3])):
                budget = options.seconds * BUDGETS.get(job.part, 1)
                line = pd.DataFrame([measure(job, budget)], columns=COLUMNS)
                line.to_csv(options.csv, mode="a", header=False, index=False)
    print_widest_gaps(pd.read_csv(options.csv, dtype={"note": str}))


if __name__ == "__main__":
    main()
