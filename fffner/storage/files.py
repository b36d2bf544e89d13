"""The one way to write: prepare beside the destination, check it again under a lock, and swap it into place.

Its writer keeps it locked, so one that is not locked was left by a writer that died.


A symbolic link is written through, and what is replaced passes on its permissions. What is new follows the umask.
"""

import ctypes
import errno
import json
import logging
import os
import re
import shutil
import stat
import sys
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fffner.errors import OutputError, printable
from fffner.storage.failures import writing_to
from fffner.storage.locks import LockState, locked, try_lock
from fffner.storage.manifest import MANIFEST

# Where there are no locks, a staging folder counts as abandoned at this age.
_ABANDONED_SECONDS = 7 * 24 * 3600

logger = logging.getLogger(__name__)

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2  # renameat2 on Linux; RENAME_SWAP of renamex_np on macOS has the same value

__all__ = [
    "DestinationRefusedError",
    "atomic_file",
    "atomic_folder",
    "is_stream",
    "read_json",
    "real_path",
    "remove",
    "replace_link",
    "write_json",
    "write_text",
]

_DESCRIPTOR = re.compile(r"/dev/(?:stdout|stderr|fd/\d+)|/proc/self/fd/\d+")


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


def swap_folders(new: Path, path: Path, replaced: Collection[str] | None) -> None:
    """Move `new` to `path`, and the old folder to `new`.

    With `replaced`, every other file of the old folder is kept. It is linked, not moved, so that a crash loses none.
    """
    inside = _working_folder_inside(path)
    if replaced is not None:
        _link_missing(path, new, replaced)
    for entry in (*new.rglob("*"), new):
        old = path / (name := entry.relative_to(new).as_posix())
        is_replaced_weights = old.suffix == ".safetensors" and old.is_file() and (replaced is None or name in replaced)
        if is_replaced_weights and stat.S_IMODE(old.stat().st_mode) == 0o600:
            old = path / MANIFEST  # Weights of model formats 1 and 2 have that mode, though no user chose it.
        copy_permissions(old, entry)
    if not _exchange(new, path):
        aside = new.parent.with_suffix(".old")
        path.rename(aside)
        try:
            new.rename(path)
        except OSError:
            aside.rename(path)
            raise
        aside.rename(new)
    if replaced is not None:
        _link_missing(new, path, replaced)  # files that appeared since the first pass
    if inside:
        os.chdir(inside if inside.is_dir() else path)
        logger.info("The working folder was replaced. In a shell, `cd .` shows its new content.")


def copy_permissions(old: Path, new: Path) -> None:
    """Give `new` the mode of `old`, and its group and owner as far as this user may."""
    if not os.path.lexists(old):
        return
    wanted, present = old.lstat(), new.lstat()
    if stat.S_IFMT(wanted.st_mode) != stat.S_IFMT(present.st_mode) or stat.S_ISLNK(wanted.st_mode):
        return
    if sys.platform != "win32" and (wanted.st_uid, wanted.st_gid) != (present.st_uid, present.st_gid):
        with suppress(OSError):
            os.chown(new, -1, wanted.st_gid)
            os.chown(new, wanted.st_uid, -1)
    if wanted.st_mode != present.st_mode:
        new.chmod(stat.S_IMODE(wanted.st_mode))


def _link_missing(old: Path, new: Path, replaced: Collection[str], prefix: str = "") -> None:
    """Give `new` each entry of `old` that it lacks. `replaced` holds the relative paths of the files to leave out."""
    for entry in old.iterdir():
        name, target = prefix + entry.name, new / entry.name
        holds_replaced = any(file.startswith(f"{name}/") for file in replaced)
        if entry.is_dir() and not entry.is_symlink():
            if os.path.ismount(entry):
                raise OSError(errno.EBUSY, os.strerror(errno.EBUSY), str(entry))
            if not holds_replaced:
                target.mkdir(exist_ok=True)
            _link_missing(entry, target, replaced, f"{name}/")
        elif not (name in replaced or holds_replaced or os.path.lexists(target)):
            new.mkdir(parents=True, exist_ok=True)
            try:
                os.link(entry, target, follow_symlinks=False)
            except (OSError, NotImplementedError):
                shutil.copy2(entry, target, follow_symlinks=False)


def _working_folder_inside(path: Path) -> Path | None:
    with suppress(OSError):
        if Path.cwd().is_relative_to(path):
            return Path.cwd()
    return None


def _exchange(first: Path, second: Path) -> bool:
    """Swap two paths in one step, where the system and the file system can."""
    if sys.platform == "win32":
        return False
    libc, one, other = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return bool(libc.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _RENAME_EXCHANGE) == 0)
    return hasattr(libc, "renamex_np") and libc.renamex_np(one, other, _RENAME_EXCHANGE) == 0


class DestinationRefusedError(OutputError):
    """The destination cannot take a finished result, which is then kept under another name."""


@contextmanager
def atomic_file(path: Path, check: Callable[[], None] | None = None) -> Iterator[Path]:
    """Yield a name to write to, and rename it to `path` if the block succeeds and `check` then raises nothing."""
    if is_stream(path):
        with writing_to(path), TemporaryDirectory() as folder:
            yield Path(folder, path.name)
            with Path(folder, path.name).open("rb") as file, path.open("ab") as stream:
                shutil.copyfileobj(file, stream)
        return
    with _staged(path) as (temporary, target):
        yield temporary
        _finish(temporary)
        with locked(target):
            if check:
                check()
            copy_permissions(target, temporary)
            temporary.replace(target)


@contextmanager
def atomic_folder(path: Path, check: Callable[[Path], Collection[str]] | None = None) -> Iterator[Path]:
    """Yield an empty folder, and put it in the place of `path` if the block succeeds.

    Without `check`, all of `path` is replaced. `check` gets the new folder while `path` is locked. It raises to
    refuse, or returns the relative paths of the old files to replace; all others stay.
    """
    with _staged(path) as (temporary, target):
        temporary.mkdir()
        yield temporary
        for file in list(temporary.rglob("*")):
            if file.is_file():
                _finish(file)
        with locked(target) as exists:
            replaced = check(temporary) if check else None
            try:
                if exists:
                    swap_folders(temporary, target, replaced)
                else:
                    temporary.rename(target)  # fails on a file or a filled folder that has appeared since
            except OSError as error:
                if check is None:
                    raise
                raise DestinationRefusedError(f"Cannot replace {path}: {error}.") from error


def replace_link(link: Path, target: Path) -> None:
    """Point a symbolic link at `target`. At no moment is there no link."""
    if not link.is_symlink() or link.readlink() != target:
        with writing_to(link), staging_folder(link) as folder:
            (folder / link.name).symlink_to(target, target_is_directory=True)
            (folder / link.name).replace(link)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as temporary:
        temporary.write_text(text, "utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text("utf-8"))


def real_path(path: Path) -> Path:
    """The absolute path without links. Unlike `Path.resolve`, it does not raise for a loop of links."""
    return Path(os.path.realpath(path))


def is_stream(path: Path) -> bool:
    """Whether `path` is a device, a pipe or an open descriptor: it is written to, and never replaced."""
    with writing_to(path):
        return bool(_DESCRIPTOR.fullmatch(str(path))) or (path.exists() and not (path.is_file() or path.is_dir()))


@contextmanager
def _staged(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield an unused name in a staging folder, and the real path of the destination."""
    target = real_path(path)
    with writing_to(path), staging_folder(target) as folder:
        temporary = folder / target.name
        if target.is_symlink():
            target.stat()  # only a loop of links leaves a link here, and this raises its error
        try:
            yield temporary, target
        except DestinationRefusedError as error:
            kept = target.with_name(f"{target.stem[:50]}.new-{uuid.uuid4().hex[:8]}{target.suffix}")
            copy_permissions(target, temporary)
            temporary.rename(kept)
            raise OutputError(f"{error} The result is in {kept}.") from None
        except OutputError as error:  # a write inside the block names a path that the user never sees
            raise OutputError(str(error).replace(printable(str(temporary)), str(path))) from error


def _finish(path: Path) -> None:
    """Flush a staged file. safetensors writes mode 600 whatever the umask, so its files get the mode of a new file."""
    if path.suffix == ".safetensors":
        (usual := path.with_name(uuid.uuid4().hex)).touch()
        if usual.stat().st_mode != path.stat().st_mode:
            shutil.copymode(usual, path)
        usual.unlink()
    # Windows flushes only a file that is open for writing.
    with path.open("rb+" if os.name == "nt" else "rb") as file:
        os.fsync(file.fileno())
