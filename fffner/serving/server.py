"""Starts the service: takes the port, loads the model, and runs uvicorn until a signal stops it."""

import logging
import os
import re
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import NamedTuple

import uvicorn
from fastapi import APIRouter

from fffner.errors import ConfigError
from fffner.serving.app import create_app
from fffner.serving.batching import Batcher
from fffner.serving.guards import TOKEN_VARIABLE, Access, TimedConnection, is_loopback
from fffner.serving.limits import LABEL_STUDIO_PREFIX
from fffner.serving.predicting import prediction_routes
from fffner.serving.reloading import ModelWatcher

logger = logging.getLogger(__name__)

# Opens Label Studio's routes. It is passed in, since this module must not import what training needs.
Backend = Callable[[ModelWatcher | None, Batcher], AbstractContextManager[APIRouter]]

_TOKEN = re.compile(r"[!-~]{16,}")
_BACKLOG = 2048
# Longer than the minute for which proxies keep an idle connection, so that they never reuse one as it closes.
_KEEP_ALIVE_SECONDS = 75
_SHUTDOWN_SECONDS = 30


class Service(NamedTuple):
    """`server.run([listener])` answers requests at `url` until `server.should_exit` is set."""

    server: uvicorn.Server
    listener: socket.socket
    url: str


def run_service(model: str | None, host: str, port: int, device: str | None, backend: Backend | None = None) -> None:
    """Serve until SIGINT or SIGTERM, and then finish the requests that have begun."""
    with open_service(model, host, port, device, backend) as (server, listener, url):
        # uvicorn raises the signal again once it has stopped. This handler lets our threads finish first.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        if backend:
            logger.info("In Label Studio, connect a model at %s%s", url, LABEL_STUDIO_PREFIX)
        logger.info("Ready at %s", url)
        server.run([listener])


@contextmanager
def open_service(
    model: str | None, host: str, port: int, device: str | None, backend: Backend | None = None
) -> Iterator[Service]:
    """Raises `ConfigError` if the address is taken, or needs a token that the environment lacks."""
    access = _access(host)
    with ExitStack() as stack:
        listener = stack.enter_context(_bound_socket(host, port))
        watcher = None if model is None else stack.enter_context(ModelWatcher(model, device))
        batcher = stack.enter_context(Batcher())
        routers = [prediction_routes(watcher, batcher)]
        if backend:
            routers.append(stack.enter_context(backend(watcher, batcher)))
        config = uvicorn.Config(
            create_app(routers, access),
            http=TimedConnection,
            lifespan="off",
            ws="none",
            log_level="error",
            access_log=False,  # an address can hold a text or a token
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        listener.listen(_BACKLOG)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        yield Service(uvicorn.Server(config), listener, url)


def _access(host: str) -> Access:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    advice = f"Set {TOKEN_VARIABLE} to a secret of 16 or more ASCII characters, such as `openssl rand -hex 16` prints."
    if token and not _TOKEN.fullmatch(token):
        raise ConfigError(f"{TOKEN_VARIABLE} is too short, or holds a space or a character outside ASCII. {advice}")
    if not token and not is_loopback(host):
        raise ConfigError(f"Other machines can reach '{host}', so the service needs a token. {advice}")
    return Access(token)


def _bound_socket(host: str, port: int) -> socket.socket:
    """Bound before the model loads, so that a port in use is reported at once."""
    # asyncio turns off Nagle's algorithm, which delays each reply by 40 ms, only if the protocol is named.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    if os.name == "posix":  # a restart need not wait for the old connections to time out
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except (OSError, TypeError) as error:
        listener.close()
        reason = getattr(error, "strerror", error)
        raise ConfigError(f"Cannot listen on {host}, port {port}: {reason}. Change --host or --port.") from error
    return listener
