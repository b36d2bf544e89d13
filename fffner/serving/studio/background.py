"""A thread that does one kind of work for whichever projects have asked for it."""

import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from fffner.progress import cancelled_when, without_progress
from fffner.serving.failures import log_unexpected
from fffner.serving.worker import Worker

T = TypeVar("T", bound=Hashable)


class Background(Worker, Generic[T]):
    """Requests that come before the work starts count as one. A request during the work has it done again."""

    def __init__(self, name: str, work: Callable[[T], None]) -> None:
        super().__init__(name)
        self._work_on = work
        # When each item is due, by `time.monotonic`.
        self._waiting: dict[T, float] = {}
        self._current: T | None = None

    def request(self, item: T, delay: float = 0) -> None:
        """Of two requests for one item, the one that is due first counts."""
        with self._changed:
            due = time.monotonic() + delay
            self._waiting[item] = min(due, self._waiting.get(item, due))
            self._changed.notify()

    def is_pending(self, item: T) -> bool:
        with self._changed:
            return item in self._waiting or item is self._current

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
                item = min(self._waiting, key=self._waiting.__getitem__, default=None)
                if item is not None and self._waiting[item] <= time.monotonic():
                    del self._waiting[item]
                    self._current = item
                    break
                self._changed.wait(None if item is None else self._waiting[item] - time.monotonic())
            return self._current
