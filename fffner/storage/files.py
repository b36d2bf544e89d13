"""The one way to write: prepare beside the destination, check it again under a lock, and swap in one step.

A symbolic link is written through, and what is replaced passes on its permissions. What is new follows the umask.
"""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fffner.errors import OutputError, printable
from fffner.storage.failures import writing_to
from fffner.storage.locks import locked
from fffner.storage.staging import remove, staging_folder
from fffner.storage.swap import copy_permissions, swap_folders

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
