"""A thread that does one kind of work for whichever projects have asked for it."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, Self, TypeVar

from fffner.progress import cancelled_when, without_progress
from fffner.serving.failures import log_unexpected

T = TypeVar("T", bound=Hashable)


class Background(Generic[T]):
    """Requests that come before the work starts count as one. A request during the work has it done again."""

    def __init__(self, name: str, work: Callable[[T], None]) -> None:
        self._name, self._work = name, work
        self._waiting: dict[T, None] = {}
        self._current: T | None = None
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name=name)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def request(self, item: T) -> None:
        with self._changed:
            self._waiting[item] = None
            self._changed.notify()

    def is_pending(self, item: T) -> bool:
        with self._changed:
            return item in self._waiting or item is self._current

    def _run(self) -> None:
        with cancelled_when(lambda: self._closed), without_progress():
            while (item := self._next()) is not None:
                try:
                    self._work(item)
                except Exception as error:
                    if not self._closed:
                        log_unexpected(self._name, error)

    def _next(self) -> T | None:
        with self._changed:
            self._current = None
            self._changed.wait_for(lambda: self._waiting or self._closed)
            if not self._closed:
                self._current = next(iter(self._waiting))
                del self._waiting[self._current]
            return self._current
