"""Writing a file so that it appears whole or not at all."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_DRAFT = ".draft-"
#: A draft's writer keeps this file locked. The system lets go of it however the writer ends.
_CLAIM = ".labelgraph-lock"


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Return the file that ``path`` leads to, or say why it cannot be written."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it exists, and is not an ordinary file.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: permission denied in {target.parent}.")
    with _denial_explained(path), suppress(FileNotFoundError):
        target.open("rb+").close()
    return target


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Yield a hidden folder that lasts for the block. Those of killed processes are removed first.

    ``tempfile`` would not do on Windows: there it retries without end where permission is denied,
    and a file that leaves its folder stays unreadable to other users.
    """
    _remove_abandoned_drafts(parent)
    folder = parent / f"{_DRAFT}{os.urandom(6).hex()}"
    folder.mkdir(0o777 if sys.platform == "win32" else 0o700)
    try:
        with (folder / _CLAIM).open("wb", buffering=0) as claim:
            with suppress(OSError):  # some file systems have no locks; the draft is then unmarked
                _lock(claim)
                claim.write(b"1")
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the path of a draft, of the same name, that replaces ``path`` if the block succeeds."""
    target = check_writable(path)
    with draft_folder(target.parent) as folder:
        draft = folder / Path(path).name
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        with _denial_explained(path):
            draft.replace(target)


@contextmanager
def _denial_explained(path: str | os.PathLike[str]) -> Iterator[None]:
    """Windows also denies permission for a file that a program, such as Excel, has open."""
    try:
        yield
    except PermissionError as error:
        raise PermissionError(
            f"Cannot write {path}: permission denied. It is read-only, or open in another program."
        ) from error


def _remove_abandoned_drafts(folder: Path) -> None:
    for claim in list(folder.glob(f"{_DRAFT}*/{_CLAIM}")):
        with suppress(OSError):  # it is in use, or another user's
            if claim.stat().st_size:  # an empty one may be about to be locked
                with claim.open("rb+") as file:
                    _lock(file)
                shutil.rmtree(claim.parent)


def _lock(file: IO[bytes]) -> None:
    """Lock a file until it is closed, or raise ``OSError`` if it is locked already."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
