"""The private folder, `.NAME.xxxxxxxx.tmp` beside its destination, in which a write is prepared.

Its writer keeps it locked, so one that is not locked was left by a writer that died.
"""

import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from fffner.storage.locks import LockState, try_lock

# Where there are no locks, a staging folder counts as abandoned at this age.
_ABANDONED_SECONDS = 7 * 24 * 3600


@contextmanager
def staging_folder(path: Path) -> Iterator[Path]:
    """Yield a new folder beside `path`, and delete it afterwards."""
    remove_leftovers(path)
    while True:
        folder = path.parent / f"{_prefix(path)}{uuid.uuid4().hex[:8]}.tmp"
        with private_folder(folder), try_lock(folder) as state:
            if state in (LockState.BUSY, LockState.MISSING):  # taken for a leftover before it was locked
                continue
            try:
                yield folder
            finally:
                with suppress(OSError):
                    remove(folder)
            return


@contextmanager
def private_folder(path: Path) -> Iterator[None]:
    """Make `path`, if it is missing, for its owner alone. Folders made here that stay empty are removed afterwards."""
    missing = list(takewhile(lambda folder: not os.path.lexists(folder), [path, *path.parents]))
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
        yield
    finally:
        for folder in missing:
            with try_lock(folder) as state, suppress(OSError):
                if state is not LockState.BUSY:
                    folder.rmdir()


def remove_leftovers(path: Path) -> None:
    """Delete what killed writes of `path` left beside it. A write that is still running is left alone."""
    pattern = re.compile(re.escape(_prefix(path)) + r"[0-9a-f]{8}\.tmp")
    with suppress(OSError):
        for name in filter(pattern.fullmatch, os.listdir(path.parent)):  # noqa: PTH208
            leftover = path.parent / name
            with try_lock(leftover) as state, suppress(OSError):
                old = time.time() - leftover.lstat().st_mtime > _ABANDONED_SECONDS
                if state is LockState.HELD or leftover.is_symlink() or (state is LockState.UNAVAILABLE and old):
                    remove(leftover)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        for folder, _, _ in os.walk(path):
            if not os.access(folder, os.W_OK):
                Path(folder).chmod(0o700)
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def _prefix(path: Path) -> str:
    """The name is cut so that the whole stays within the 255 bytes that file systems allow."""
    name = path.name[:100]
    while len(os.fsencode(name)) > 240:
        name = name[:-1]
    return f".{name}."
