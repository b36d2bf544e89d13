"""Atomic writes."""

import ctypes
import glob
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fffner.errors import OutputError

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2  # renameat2 on Linux; RENAME_SWAP of renamex_np on macOS has the same value


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, and rename it to `path` if the block succeeds."""
    with _beside(path) as temporary:
        yield temporary
        _flush(temporary)
        temporary.replace(path)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder beside `path`, and put it in the place of `path` if the block succeeds."""
    path = path.resolve()
    with _beside(path) as temporary:
        temporary.mkdir()
        yield temporary
        for file in temporary.rglob("*"):
            if file.is_file():
                _flush(file)
        if not path.exists():
            temporary.rename(path)
        elif not _exchange(temporary, path):
            aside = temporary.with_suffix(".old")
            path.rename(aside)
            try:
                temporary.rename(path)
            except OSError:
                aside.rename(path)
                raise
            remove(aside)


def replace_link(link: Path, target: Path) -> None:
    """Point a symbolic link at `target`. At no moment is there no link."""
    if not link.is_symlink() or link.readlink() != target:
        remove_leftovers(link)
        with _beside(link) as temporary:
            temporary.symlink_to(target, target_is_directory=True)
            temporary.replace(link)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as temporary:
        temporary.write_text(text, "utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text("utf-8"))


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def remove_leftovers(path: Path) -> None:
    """Delete what killed writes of `path` left beside it. The caller must be its only writer."""
    for leftover in path.parent.glob(f".{glob.escape(path.name[:100])}.????????.tmp"):
        remove(leftover)


@contextmanager
def _beside(path: Path) -> Iterator[Path]:
    temporary = path.parent / f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.tmp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        remove(temporary)


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _exchange(first: Path, second: Path) -> bool:
    """Swap two paths in one step, where the system and the file system can."""
    if sys.platform == "win32":
        return False
    libc, one, other = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return bool(libc.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _RENAME_EXCHANGE) == 0)
    return hasattr(libc, "renamex_np") and libc.renamex_np(one, other, _RENAME_EXCHANGE) == 0
