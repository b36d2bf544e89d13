"""Locks on files and folders themselves. They leave no file behind, and end with their process however it dies."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path

logger = logging.getLogger(__name__)

_SILENT_SECONDS = 2


class LockState(Enum):
    HELD = auto()
    BUSY = auto()
    MISSING = auto()
    # Windows and some network file systems have no such locks, and an unreadable path cannot be opened for one.
    UNAVAILABLE = auto()


@contextmanager
def try_lock(path: Path, *, shared: bool = False) -> Iterator[LockState]:
    """Lock `path` for the block if that needs no waiting, and yield the outcome."""
    if sys.platform == "win32":
        yield LockState.UNAVAILABLE if path.exists() else LockState.MISSING
        return
    import fcntl

    descriptor, state = None, LockState.HELD
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(descriptor), path.stat()):  # replaced between opening and locking
            state = LockState.BUSY
    except BlockingIOError:
        state = LockState.BUSY
    except (FileNotFoundError, NotADirectoryError):
        state = LockState.MISSING
    except OSError:
        state = LockState.UNAVAILABLE
    try:
        yield state
    finally:
        if descriptor is not None:
            if state is LockState.HELD:  # closing is not enough: a forked child shares the descriptor
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)


@contextmanager
def locked(path: Path, *, shared: bool = False) -> Iterator[bool]:
    """Wait for the lock on `path`, and yield whether `path` exists. Readers take a `shared` lock."""
    started, announced = time.monotonic(), False
    while True:
        with try_lock(path, shared=shared) as state:
            if state is not LockState.BUSY:
                yield state is not LockState.MISSING
                return
        if not announced and time.monotonic() - started > _SILENT_SECONDS:
            logger.info("Waiting for another program that is using %s.", path)
            announced = True
        time.sleep(0.02)
