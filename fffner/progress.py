"""Progress with time left: a bar on a terminal, and an occasional log line elsewhere."""

import logging
import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from fffner.errors import FffnerError, printable

logger = logging.getLogger(__name__)

T = TypeVar("T")

_FIRST_LINE_SECONDS = 8
_LINE_SECONDS = 60

_is_cancelled: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=lambda: False)
_is_hidden: ContextVar[bool] = ContextVar("is_hidden", default=False)


def cancelled_when(check: Callable[[], bool]) -> AbstractContextManager[None]:
    """Make the block's long loops fail at their next step once `check` is true. A signal cannot stop a thread."""
    return _set(_is_cancelled, check)


def without_progress() -> AbstractContextManager[None]:
    """Hide the block's progress. Use it for one step of a larger loop that shows its own."""
    return _set(_is_hidden, True)


@contextmanager
def _set(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def progress(title: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished items. `total` is None for a stream."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
    task = bar.add_task(printable(title), total=total, completed=done)
    started, first, previous = time.monotonic(), done, 0.0
    next_line = math.inf if _is_hidden.get() else _FIRST_LINE_SECONDS

    def advance(count: int) -> None:
        nonlocal done, next_line, previous
        if _is_cancelled.get()():
            raise FffnerError(f"{title} was cancelled.")
        elapsed = time.monotonic() - started
        # A batch reports all its items at once. Only its first report, after a wait, gives a true time per item.
        pace = previous / (done - first) if done > first else None
        if pace is not None and elapsed >= next_line and elapsed - previous >= pace / 2:
            next_line = math.inf if console.is_terminal else int(elapsed) + _LINE_SECONDS
            if total is None:
                logger.info("%s: %d done.", title, done)
            else:
                left = duration(max(0, pace * (total - first) - elapsed))
                logger.info("%s: %d of %d done, about %s left.", title, done, total, left)
        done, previous = done + count, elapsed
        bar.advance(task, count)

    with bar if console.is_terminal and not _is_hidden.get() else nullcontext():
        yield advance


def counted(title: str, items: Iterable[T], total: int | None) -> Generator[T, None, None]:
    """The items, with progress as they are taken."""
    with progress(title, total) as advance:
        for item in items:
            yield item
            advance(1)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
