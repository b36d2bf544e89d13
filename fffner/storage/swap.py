"""Puts a finished file or folder in the place of an old one, with the old one's permissions and unrelated files."""

import ctypes
import errno
import logging
import os
import shutil
import stat
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from fffner.storage.model_files import MANIFEST

logger = logging.getLogger(__name__)

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2  # renameat2 on Linux; RENAME_SWAP of renamex_np on macOS has the same value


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
