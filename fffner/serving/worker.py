"""The life of a thread that waits for work."""

import threading
from abc import ABC, abstractmethod
from typing import Self


class Worker(ABC):
    """Runs `_work` on a thread for the length of a `with` block. `_changed` guards `_closed` and the waiting work."""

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

    @abstractmethod
    def _work(self) -> None:
        """Returns once `_closed` is set."""
