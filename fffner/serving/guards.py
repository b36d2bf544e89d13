"""Refuses bad requests: those from the wrong caller, and those that are too large, too slow or malformed."""

import asyncio
import base64
import hmac
import os
import re
from collections.abc import Collection, Mapping
from ipaddress import ip_address

import h11
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import SecretStr
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from fffner.errors import ConfigError, FffnerError, InputError, printable
from fffner.serving import DOCUMENTS_PATH, LABEL_STUDIO_PREFIX
from fffner.serving.monitoring import log_unexpected

# Label Studio sends all selected tasks in one request, and cannot be told to send fewer.
MAX_BODY_BYTES, MAX_STUDIO_BODY_BYTES = 2_000_000, 50_000_000
# The time for a request's headers and body to arrive. It grows by a second for each so many bytes that have come.
READ_SECONDS, READ_BYTES_PER_SECOND = 30, 10_000

_TOKEN_VARIABLE = "FFFNER_TOKEN"
_TOKEN = re.compile(r"[!-~]{16,}")
_HOST = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<plain>[^:]+))(?::\d+)?")
_MAX_FIELD_NAME_CHARACTERS = 80


def failure(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": printable(message)}, status, headers)


def required_token(host: str) -> SecretStr:
    """The token that callers must send, from the environment. It may be empty only if `host` is loopback."""
    token = os.environ.get(_TOKEN_VARIABLE, "").strip()
    advice = f"Set {_TOKEN_VARIABLE} to a secret of 16 or more ASCII characters, such as `openssl rand -hex 16` prints."
    if token and not _TOKEN.fullmatch(token):
        raise ConfigError(f"{_TOKEN_VARIABLE} is too short, or holds a space or a character outside ASCII. {advice}")
    if not token and not _is_loopback(host):
        raise ConfigError(f"Other machines can reach '{host}', so the service needs a token. {advice}")
    return SecretStr(token)


class Guard:
    """Middleware that refuses a request before its body is read. A GET of a `public` path needs no token."""

    def __init__(self, app: ASGIApp, token: SecretStr, public: Collection[str]) -> None:
        self._app, self._token, self._public = app, token.get_secret_value().encode(), public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit = MAX_STUDIO_BODY_BYTES if scope["path"].startswith(f"{LABEL_STUDIO_PREFIX}/") else MAX_BODY_BYTES
        received = 0

        async def receive_within_limit() -> Message:
            """A chunked body states no length, so it is counted as it comes."""
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received, limit)
            return message

        try:
            headers = MutableHeaders(scope=scope)
            self._check_caller(headers, is_public=scope["method"] == "GET" and scope["path"] in self._public)
            _check_size(int(headers.get("content-length", 0)), limit)
            # Every other body is JSON, whatever the client calls it, so `curl -d` needs no header.
            if scope["path"] != DOCUMENTS_PATH:
                headers["content-type"] = "application/json"
            await self._app(scope, receive_within_limit, send)
        except HTTPException as refusal:
            await failure(refusal.status_code, refusal.detail, refusal.headers)(scope, receive, send)
        except Exception as error:  # uvicorn would log the message, which may quote a text
            log_unexpected("A request", error)
            await failure(500, f"The service failed with {type(error).__name__}. See its log.")(scope, receive, send)

    def _check_caller(self, headers: Headers, is_public: bool) -> None:
        # Another site's page cannot know the token. So if there is one, any host name is allowed, as a proxy needs.
        if not self._token and _is_from_another_site(headers):
            advice = f"Set {_TOKEN_VARIABLE} to serve under another name, as behind a proxy."
            raise HTTPException(403, f"The Host or Origin header names another site. {advice}")
        if self._token and not is_public and not hmac.compare_digest(_given_token(headers), self._token):
            advice = f"Send the service's {_TOKEN_VARIABLE} in the header 'Authorization: Bearer TOKEN'."
            raise HTTPException(401, f"The token is missing or wrong. {advice}", {"WWW-Authenticate": "Bearer"})


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"The body is over the limit of {limit:,} bytes. Send less at a time.")


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _is_from_another_site(headers: Headers) -> bool:
    """Whether another site's page may have made a browser send this request, directly or by DNS rebinding."""
    host = headers.get("host", "")
    parts = _HOST.fullmatch(host)
    if not parts or not _is_loopback(parts["bracketed"] or parts["plain"]):
        return True
    return headers.get("origin", f"http://{host}").lower() != f"http://{host}".lower()


def _given_token(headers: Headers) -> bytes:
    """The bearer token, or the password of basic authentication, which is all that Label Studio can send."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    given = credentials.strip().encode("latin-1")
    try:
        return base64.b64decode(given).partition(b":")[2] if scheme.lower() == "basic" else given
    except ValueError:
        return b""


class TimedConnection(H11Protocol):
    """Closes a connection whose request stalls or arrives too slowly. Waiting for the answer does not count."""

    _timer: asyncio.TimerHandle
    _received = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._timer = self.loop.call_later(READ_SECONDS, self._expire)
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if not self._received:
            self._started = self.loop.time()
        self._received += len(data)
        self._allow(READ_SECONDS + self._received / READ_BYTES_PER_SECOND - (self.loop.time() - self._started))
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._received = 0
        self._allow(self.timeout_keep_alive)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _allow(self, seconds: float) -> None:
        self._timer.cancel()
        self._timer = self.loop.call_later(seconds, self._expire)

    def _expire(self) -> None:
        if self.conn.their_state in (h11.IDLE, h11.SEND_BODY) and not self.transport.is_closing():
            if self._received and self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
                body = bytes(failure(408, "The request did not arrive in time.").body)
                head = b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: application/json\r\n"
                self.transport.write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body))
            self.transport.close()


def add_error_handlers(app: FastAPI) -> None:
    """Make the app answer every error with `{"error": MESSAGE}`."""

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        # For these two causes, FastAPI only says "There was an error parsing the body".
        if isinstance(error.__cause__, UnicodeError):
            return failure(422, f"The body is not UTF-8. If it is a document, post it to {DOCUMENTS_PATH}.")
        if isinstance(error.__cause__, RecursionError | ValueError):
            return failure(422, "The body is not JSON that can be read: it nests too deeply, or has a huge number.")
        return failure(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        """Report pydantic's first error as a sentence that starts with the field, such as `texts[2]`."""
        kind, (_body, *path) = (fault := error.errors()[0])["type"], fault["loc"]
        if kind == "json_invalid":
            return failure(422, f"The body is not JSON: {fault['ctx']['error']}, at character {path[0]}.")
        steps = (f"[{step}]" if isinstance(step, int) else f".{step[:_MAX_FIELD_NAME_CHARACTERS]}" for step in path)
        if not (field := "".join(steps).lstrip(".")):
            return failure(422, "The body must be a JSON object.")
        return failure(413 if kind in ("too_long", "string_too_long") else 422, f"{field}: {fault['msg']}.")

    @app.exception_handler(FffnerError)
    async def failed(_: Request, error: FffnerError) -> JSONResponse:
        return failure(422 if isinstance(error, InputError) else 500, str(error))
