"""Threads that run for the length of a `with` block."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Generic, Self, TypeVar

from fffner.progress import cancelled_when, without_progress
from fffner.serving.monitoring import log_unexpected

T = TypeVar("T", bound=Hashable)


class Worker(ABC):
    """Runs `_work` on a thread. The condition `_changed` guards `_closed` and the work that is waiting."""

    def __init__(self, name: str) -> None:
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name=name)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _sleep(self, seconds: float) -> bool:
        """Wait, and return False as soon as the worker is closed."""
        with self._changed:
            return not self._changed.wait_for(lambda: self._closed, seconds)

    @abstractmethod
    def _work(self) -> None:
        """Work until `_closed` is set."""


class Scheduler(Worker, Generic[T]):
    """Calls `work` on each requested item, one at a time.

    Several requests for an item that is waiting count as one. A request during the work makes it run again.
    """

    def __init__(self, name: str, work: Callable[[T], None]) -> None:
        super().__init__(name)
        self._work_on = work
        # When each waiting item is due, by `time.monotonic`.
        self._due: dict[T, float] = {}
        self._current: T | None = None

    def request(self, item: T, delay: float = 0) -> None:
        """Schedule the item in `delay` seconds, unless it is due earlier already."""
        with self._changed:
            due = time.monotonic() + delay
            self._due[item] = min(due, self._due.get(item, due))
            self._changed.notify()

    def is_pending(self, item: T) -> bool:
        with self._changed:
            return item in self._due or item is self._current

    def _work(self) -> None:
        with cancelled_when(lambda: self._closed), without_progress():
            while (item := self._next()) is not None:
                try:
                    self._work_on(item)
                except Exception as error:
                    if not self._closed:
                        log_unexpected(self._thread.name, error)

    def _next(self) -> T | None:
        with self._changed:
            self._current = None
            while not self._closed:
                item = min(self._due, key=self._due.__getitem__, default=None)
                if item is not None and self._due[item] <= time.monotonic():
                    del self._due[item]
                    self._current = item
                    break
                self._changed.wait(None if item is None else self._due[item] - time.monotonic())
            return self._current
