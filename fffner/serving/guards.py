"""Who may call the service, with how large a body, and how slowly."""

import asyncio
import base64
import hmac
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from ipaddress import ip_address

import h11
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from fffner.serving import limits
from fffner.serving.failures import failure, log_unexpected

_REASON = bytes(failure(408, "The request did not arrive in time.").body)
_TIMED_OUT = (
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: application/json\r\n"
    b"content-length: %d\r\n\r\n%b" % (len(_REASON), _REASON)
)

TOKEN_VARIABLE = "FFFNER_TOKEN"
_HOST = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<plain>[^:]+))(?::\d+)?")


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


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Access:
    """An empty `token` asks for none, which only a service on loopback may do."""

    token: str = field(default="", repr=False)

    def is_foreign(self, headers: Headers) -> bool:
        """Whether another site's page may have made a browser send this: directly, or by pointing its name here.

        Such a page does not know the token. So if there is one, any name will do, as a proxy needs.
        """
        if self.token:
            return False
        host = headers.get("host", "")
        parts = _HOST.fullmatch(host)
        if not parts or not is_loopback(parts["bracketed"] or parts["plain"]):
            return True
        return headers.get("origin", f"http://{host}").lower() != f"http://{host}".lower()

    def admits(self, headers: Headers) -> bool:
        """The token comes as a bearer token or, since Label Studio can send nothing else, as a basic password."""
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        given = credentials.strip().encode("latin-1")
        if scheme.lower() == "basic":
            try:
                given = base64.b64decode(given).partition(b":")[2]
            except ValueError:
                given = b""
        return not self.token or hmac.compare_digest(given, self.token.encode())


class Guard:
    """Middleware that refuses a request before its body is read. Anyone may GET the `public` paths."""

    def __init__(self, app: ASGIApp, access: Access, public: Collection[str]) -> None:
        self._app, self._access, self._public = app, access, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from_studio = scope["path"].startswith(f"{limits.LABEL_STUDIO_PREFIX}/")
        most_bytes = limits.LABEL_STUDIO_BODY_BYTES if from_studio else limits.BODY_BYTES
        if refusal := self._refusal(scope, most_bytes):
            await refusal(scope, receive, send)
            return
        # Every body is JSON, whatever the client calls it, so `curl -d` needs no header.
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        try:
            await self._app(scope, _limited(receive, most_bytes), send)
        except Exception as error:  # uvicorn would log the message
            log_unexpected("A request", error)
            await failure(500, f"The service failed with {type(error).__name__}. See its log.")(scope, receive, send)

    def _refusal(self, scope: Scope, most_bytes: int) -> Response | None:
        headers = Headers(scope=scope)
        if self._access.is_foreign(headers):
            advice = f"Set {TOKEN_VARIABLE} to serve under another name, as behind a proxy."
            return failure(403, f"The Host or Origin header names another site. {advice}")
        is_public = scope["method"] == "GET" and scope["path"] in self._public
        if not is_public and not self._access.admits(headers):
            advice = f"Send the service's {TOKEN_VARIABLE} in the header 'Authorization: Bearer TOKEN'."
            return failure(401, f"The token is missing or wrong. {advice}", {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > most_bytes:
            return failure(413, _too_large(most_bytes))
        return None


def _limited(receive: Receive, most_bytes: int) -> Receive:
    """A chunked body states no length, so it is counted as it comes."""
    received = 0

    async def counting() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > most_bytes:
            raise HTTPException(413, _too_large(most_bytes))
        return message

    return counting


def _too_large(most_bytes: int) -> str:
    return f"The body is over the limit of {most_bytes:,} bytes. Send fewer texts at a time."
