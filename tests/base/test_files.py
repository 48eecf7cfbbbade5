import os
import subprocess
import sys
from pathlib import Path

import pytest

from labelgraph._base.files import atomic_write

WRITER = """
import sys
from labelgraph._base.files import atomic_write
with atomic_write(sys.argv[1]) as draft:
    draft.write_bytes(b"half")
    print(flush=True)
    input()
"""


def write(path, data):
    with atomic_write(path) as draft:
        draft.write_bytes(data)


def test_a_killed_writers_draft_is_cleared_but_no_other(tmp_path):
    (tmp_path / ".draft-chapters").mkdir()
    (tmp_path / ".draft-chapters" / "model.lg").write_bytes(b"the user's own")
    write(tmp_path / "model.lg", b"old")
    command = [sys.executable, "-c", WRITER, tmp_path / "model.lg"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write(tmp_path / "other.lg", b"new")
        assert len(list(tmp_path.glob(".draft-*/model.lg"))) == 2
        writer.kill()
    write(tmp_path / "other.lg", b"newer")
    assert sorted(os.listdir(tmp_path)) == [".draft-chapters", "model.lg", "other.lg"]
    assert (tmp_path / "model.lg").read_bytes() == b"old"


def test_two_drafts_of_one_process_leave_each_other_alone(tmp_path):
    with atomic_write(tmp_path / "first") as draft:
        draft.write_bytes(b"1")
        write(tmp_path / "second", b"2")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "first": b"1",
        "second": b"2",
    }


def test_a_file_that_another_program_holds_is_named(tmp_path, monkeypatch):
    """Windows refuses to replace an open file."""

    def refuse(draft, target):
        raise PermissionError(13, "Access is denied", str(draft))

    write(tmp_path / "out.xlsx", b"old")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(PermissionError, match=r"out\.xlsx: .* open in another program"):
        write(tmp_path / "out.xlsx", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
