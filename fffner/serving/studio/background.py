"""A thread that does one kind of work for whichever projects have asked for it."""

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
        self._waiting: dict[T, None] = {}
        self._current: T | None = None

    def request(self, item: T) -> None:
        with self._changed:
            self._waiting[item] = None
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
            self._changed.wait_for(lambda: self._waiting or self._closed)
            if not self._closed:
                self._current = next(iter(self._waiting))
                del self._waiting[self._current]
            return self._current
