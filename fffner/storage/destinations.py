"""Checks of a destination that a user has named, made before the work and again after it."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

from fffner.errors import OutputError
from fffner.storage.files import DestinationRefusedError, atomic_file, is_stream, private_folder, real_path, writing_to
from fffner.storage.locks import LockState, try_lock

SCHEME = "hf://"

_HISTORY = "versions.json"
_VERSION_NAME = re.compile(r"v\d+|current")

_claimed: ContextVar[frozenset[Path]] = ContextVar("claimed", default=frozenset())


def hub_address(path: Path) -> str | None:
    """The `hf://` address that `path` was made from, or None for a local path. `Path` drops one of the slashes."""
    return SCHEME + "/".join(path.parts[1:]) if path.parts[:1] == ("hf:",) else None


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """Yield a name to write a command's result to. Enter it before the work, so that a bad `path` fails at once."""
    if is_stream(path):
        yield path
        return
    with writing_to(path):
        if path.is_dir():
            raise OutputError(f"Cannot write {path}: it is a folder.")
        check_destination(path)
        before = _state(path)

    def check() -> None:
        if _state(path) not in (before, None):
            raise DestinationRefusedError(f"{path} was written by another program meanwhile, so it is left alone.")

    with atomic_file(path, check) as temporary:
        yield temporary


def check_destination(path: Path) -> None:
    """Refuse the hub, a version that retraining has stored, a read-only path, and a mount point."""
    if address := hub_address(path):
        raise OutputError(
            f"Cannot write {address}: fffner only reads from the hub. "
            "Write to a folder (-o FOLDER), and publish that with `hf upload`."
        )
    target = real_path(path)
    for folder in (target, *target.parents):
        if _VERSION_NAME.fullmatch(folder.name) and (folder.parent / _HISTORY).is_file():
            raise OutputError(
                f"{path} belongs to the versions that retraining keeps in {folder.parent}, which never change. "
                "Choose another name, or work on a copy (cp -rL). To serve a new model, run `fffner retrain`; "
                "retrain.export in params.yaml has it exported."
            )
    if target.exists() and not os.access(target, os.W_OK):
        raise OutputError(f"Cannot write {path}: {os.strerror(errno.EACCES)}.")
    if os.path.ismount(target):
        raise OutputError(f"Cannot replace {path}: it is a mount point. Choose a name inside it.")


@contextmanager
def claimed_checkpoints(folder: Path, model: Path | None = None) -> Iterator[None]:
    """Lock a folder of checkpoints against other trainings. A caller that holds the lock may take it again.

    If `model` is given, error messages name it in place of the folder.
    """
    target, name = real_path(folder), model or folder
    if target in _claimed.get():
        yield
        return
    with ExitStack() as stack:
        state = LockState.MISSING
        while state is LockState.MISSING:  # a training that has just ended removes the folder
            with writing_to(name):
                stack.enter_context(private_folder(target))
            state = stack.enter_context(try_lock(target))
        if state is LockState.BUSY:
            raise OutputError(f"Another training is writing {name}. Wait for it to end, or choose another name.")
        if not os.access(target, os.W_OK):
            raise OutputError(f"Cannot write {folder}: {os.strerror(errno.EACCES)}.")
        stack.callback(_claimed.reset, _claimed.set(_claimed.get() | {target}))
        yield


def _state(path: Path) -> tuple[int, int, int] | None:
    """A value that changes when the file is written or replaced. None if there is no file."""
    try:
        found = path.stat()
    except FileNotFoundError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns
