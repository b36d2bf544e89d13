"""Prefect's server, closed to other web pages: its API can make the worker run any command."""

import os
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_LOOPBACK_NAMES = ("127.0.0.1", "localhost")


class OriginGuard:
    """CORS alone would let through requests that need no preflight, WebSockets, and a name rebound to loopback."""

    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        self._app, self._origins = app, origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and not self._allows(Headers(scope=scope)):
            refusal = PlainTextResponse("This server answers only its own pages and programs on this machine.", 403)
            app = refusal if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send)

    def _allows(self, headers: Headers) -> bool:
        host, origin = headers.get("host", ""), headers.get("origin")
        # The port is free, for a tunnel. Programs send no origin.
        return urlsplit(f"//{host}").hostname in _LOOPBACK_NAMES and origin in (None, *self._origins)


def create_app() -> ASGIApp:
    from prefect.server.api.server import create_app as create_prefect_app

    return OriginGuard(create_prefect_app(final=True), os.environ["PREFECT_SERVER_CORS_ALLOWED_ORIGINS"].split(","))
