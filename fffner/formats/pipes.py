"""A pipe or terminal whose lines are to be answered as they come."""

import os
import select
import stat
import sys
import time
from io import BufferedIOBase

_CHUNK_BYTES = 1 << 16
# How long the first lines wait for others, so that the format is told from several where several are on their way.
_PATIENCE_SECONDS = 0.1


class LivePipe(BufferedIOBase):
    """Hands out whole lines.

    After a line's end, `read` gives only the lines that have come, which may be none.
    Only an empty `read1` means the end.

    Attributes:
        lines: How many line ends have been handed out.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._waiting = bytearray()
        self._ended = self._at_line_end = False
        self.lines = 0

    @classmethod
    def around(cls, stream: BufferedIOBase) -> "LivePipe | None":
        """None for a file, or a stream in memory, whose content is all there."""
        try:
            return None if stat.S_ISREG(os.fstat(stream.fileno()).st_mode) else cls(stream.fileno())
        except OSError:
            return None

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        size = _CHUNK_BYTES if size is None or size < 0 else size
        if not self._at_line_end:
            self._wait_for_line(size)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while len(self._waiting) < size and self._receive(max(0, deadline - time.monotonic())):
            pass
        return b"" if self._at_line_end and b"\n" not in self._waiting[:size] else self._take(size)

    def read1(self, size: int = -1) -> bytes:
        size = _CHUNK_BYTES if size < 0 else size
        self._wait_for_line(size)
        return self._take(size)

    def is_quiet(self) -> bool:
        """Whether all that was handed out is whole lines, and the next line has yet to come."""
        while not self._has_line(_CHUNK_BYTES) and self._receive(0):
            pass
        return self._at_line_end and not (self._ended or self._has_line(_CHUNK_BYTES))

    def _has_line(self, most: int) -> bool:
        return len(self._waiting) >= most or b"\n" in self._waiting

    def _wait_for_line(self, most: int) -> None:
        while not self._has_line(most) and self._receive(None):
            pass

    def _receive(self, seconds: float | None) -> bool:
        """Whether more has come within that time. Windows cannot ask a pipe that, so there only waiting gets more."""
        if self._ended or (seconds is not None and sys.platform == "win32"):
            return False
        if sys.platform != "win32" and not select.select([self._descriptor], [], [], seconds)[0]:
            return False
        received = os.read(self._descriptor, _CHUNK_BYTES)
        self._waiting += received
        self._ended = not received
        return bool(received)

    def _take(self, most: int) -> bytes:
        count = self._waiting.rfind(b"\n", 0, most) + 1
        if self._ended or (not count and len(self._waiting) >= most):
            count = most
        taken = bytes(self._waiting[:count])
        del self._waiting[:count]
        if taken:
            self.lines += taken.count(b"\n")
            self._at_line_end = taken.endswith(b"\n")
        return taken
