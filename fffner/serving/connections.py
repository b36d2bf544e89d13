"""A time limit on reading a request, which uvicorn lacks."""

import asyncio

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from fffner.serving import limits
from fffner.serving.failures import failure

_REASON = bytes(failure(408, "The request did not arrive in time.").body)
_TIMED_OUT = (
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: application/json\r\n"
    b"content-length: %d\r\n\r\n%b" % (len(_REASON), _REASON)
)


class TimedConnection(H11Protocol):
    """Closes a connection whose request stalls or trickles. Waiting for the answer does not count."""

    _timer: asyncio.TimerHandle | None = None
    _received = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._allow(limits.READ_SECONDS)

    def data_received(self, data: bytes) -> None:
        if not self._received:
            self._started = self.loop.time()
        self._received += len(data)
        earned = self._received / limits.READ_BYTES_PER_SECOND - (self.loop.time() - self._started)
        self._allow(limits.READ_SECONDS + earned)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._received = 0
        self._allow(self.timeout_keep_alive)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def _allow(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(seconds, self._expire)

    def _expire(self) -> None:
        if self.conn.their_state in (h11.IDLE, h11.SEND_BODY) and not self.transport.is_closing():
            if self._received and self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
                self.transport.write(_TIMED_OUT)
            self.transport.close()
