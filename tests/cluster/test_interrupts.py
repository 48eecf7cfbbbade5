"""Ctrl-C, as SIGINT to a child process. The timeouts test liveness, not speed."""

import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from labelgraph.cli import main
from tests.cluster.probes import PATIENCE, X, Y, until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
ROOT = Path(__file__).parents[2]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Child(psutil.Popen):
    family = ()

    def interrupt(self):
        """Let it get well into its work, press Ctrl-C, and return what it then prints."""
        self.family = [self, *self.children(recursive=True)]

        def seconds_worked():
            return sum(process.cpu_times().user for process in self.family)

        start = seconds_worked()
        until(lambda: seconds_worked() > start + 0.3)
        self.send_signal(signal.SIGINT)
        printed = self.communicate(timeout=PATIENCE)[0]
        until(lambda: not any(map(is_alive, self.family)))
        return printed


@contextmanager
def running(*arguments):
    # A shell's background jobs, such as a test run, would pass on that they ignore SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        command = [sys.executable, "-m", *map(str, arguments)]
        child = Child(
            command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
    finally:
        signal.signal(signal.SIGINT, previous)
    try:
        yield child
    finally:
        for process in filter(is_alive, [child, *child.family]):
            process.kill()


@pytest.mark.parametrize("work", ["fit", "predict", "compare"])
def test_long_work_stops_and_leaves_the_fitted_model_whole(work):
    with running("tests.cluster.interrupted", work) as child:
        assert "ready\n" in iter(child.stdout.readline, "")
        assert "whole" in child.interrupt().split()
        assert child.returncode == 0
        assert work != "compare" or len(child.family) > 2  # it did have workers


def test_the_command_leaves_the_old_file_and_no_draft(tmp_path):
    table = pd.DataFrame(np.hstack([X, Y]), columns=list("uvwxyzabcd"))
    train, new, model, out = (tmp_path / name for name in ("a.csv", "b.csv", "m.lg", "out.csv"))
    table.to_csv(train, index=False)
    pd.concat([table.iloc[:, :6].round(1)] * 200).to_csv(new, index=False)
    labels = ["--labels", *"abcd"]
    assert main(["fit", str(train), "-o", str(model), "--method", "CRF", *labels]) == 0
    out.write_text("old")
    slow = "--chunk-rows", 10, "--probabilities", "--engine", "Gibbs(100000)"
    with running("labelgraph", "predict", model, new, "-o", out, *slow) as child:
        until(lambda: any(tmp_path.glob(".draft-*/*")) or child.poll() is not None)
        assert child.interrupt() == "labelgraph: interrupted\n"
    assert child.returncode == 130
    assert out.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == sorted([train, new, model, out])
