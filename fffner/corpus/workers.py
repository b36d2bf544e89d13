"""Worker processes that take one call at a time, and how many of them a machine has room for.

The standard library's pools do not tell which call a killed worker had, and their workers outlive a killed parent.
"""

import gc
import math
import multiprocessing
import os
import re
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T", bound=Callable[[], Any])

# A forked worker starts at once, and shares its parent's weights. Only on Linux is a fork safe.
FORKS = sys.platform == "linux"

# What a worker needs: some bytes, and a multiple of the stored weights, which may be in half precision.
_WORKER_BYTES, _WEIGHT_COPIES = (300e6, 0.25) if FORKS else (800e6, 3)
_CGROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Death:
    """The result of a call whose worker ended during it."""

    exit_code: int

    @property
    def may_lack_memory(self) -> bool:
        """The system ends a process with the signal 9 when memory runs out."""
        return self.exit_code == -9

    def __str__(self) -> str:
        if self.may_lack_memory:
            return "was killed, perhaps for lack of memory"
        return f"crashed ({signal.strsignal(-self.exit_code) if self.exit_code < 0 else f'status {self.exit_code}'})"


class Workers(Generic[T]):
    """Each has one thread, and starts when it is first needed. All end with the `with` block, or with this process."""

    def __init__(self) -> None:
        self.calls: dict[Connection, T] = {}
        self._processes: dict[Connection, BaseProcess] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pipe in list(self._processes):
            self._end(pipe)

    def submit(self, call: T) -> None:
        pipe = next((pipe for pipe in self._processes if pipe not in self.calls), None) or self._start()
        self.calls[pipe] = call
        with suppress(OSError):  # `results` reports a dead worker
            pipe.send(call)

    def results(self) -> Iterator[tuple[T, Any]]:
        """Wait for at least one call, and yield it with its result or a `Death`. A call's exception is raised here."""
        ready = wait(list(self.calls))
        for pipe in [pipe for pipe in self.calls if pipe in ready]:
            try:
                result = pipe.recv()
            except (EOFError, OSError):
                self._processes[pipe].join()
                result = Death(self._end(pipe))
            if isinstance(result, MemoryError):
                result = Death(self._end(pipe))
            if isinstance(result, Exception):
                raise result
            yield self.calls.pop(pipe), result

    def _start(self) -> Connection:
        context: Any = multiprocessing.get_context("fork" if FORKS else "spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), daemon=True)
        with theirs:
            process.start()
        self._processes[ours] = process
        return ours

    def _end(self, pipe: Connection) -> int:
        process = self._processes.pop(pipe)
        process.kill()
        process.join()
        pipe.close()
        return process.exitcode or 0


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and the parent ends the workers.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.freeze()  # A collection would copy every page that a fork shares.
    sys.stderr = sys.__stderr__  # The progress bar's stand-in may have been locked at the fork.
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    threadpool_limits(1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    with suppress(EOFError, OSError):  # the parent is gone
        while True:
            call = pipe.recv()
            try:
                result = call()
            except Exception as error:
                error.add_note(traceback.format_exc())
                result = error
            pipe.send(result)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def core_count() -> int:
    """The cores that this process may use, also within a container's limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if limit := _numbers(_CGROUP / "cpu.max", r"(\d+) (\d+)"):
        return min(cores, math.ceil(limit[0] / limit[1]))
    return cores


def room_for_workers(weight_bytes: int) -> int:
    """How many workers the free memory holds, for a model whose files have this size."""
    each = min(_WORKER_BYTES, 100e6 + 10 * weight_bytes) if FORKS else _WORKER_BYTES
    return int(0.9 * _free_bytes() / (each + _WEIGHT_COPIES * weight_bytes))


def _free_bytes() -> float:
    """Where the system does not tell it, half of all memory counts as free, or else 4 GB."""
    if not (available := _numbers(Path("/proc/meminfo"), r"MemAvailable: +(\d+)")):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2 if hasattr(os, "sysconf") else 4e9
    limit = _numbers(_CGROUP / "memory.max", r"(\d+)")
    used = _numbers(_CGROUP / "memory.stat", r"\banon (\d+)")
    return min(1024 * available[0], limit[0] - sum(used) if limit else math.inf)


def _numbers(path: Path, pattern: str) -> list[int]:
    """The groups of the first match in one of Linux's files, if there is one."""
    with suppress(OSError):
        if match := re.search(pattern, path.read_text()):
            return list(map(int, match.groups()))
    return []
