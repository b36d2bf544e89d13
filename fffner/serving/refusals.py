"""Logs refused requests from Label Studio, which shows its users a status at most, and for an event nothing."""

import json
import logging
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fffner.serving.limits import LABEL_STUDIO_PREFIX

logger = logging.getLogger(__name__)

_PATHS = {f"{LABEL_STUDIO_PREFIX}/{name}" for name in ("health", "setup", "predict", "webhook")}
# The same refusal, again and again, is logged this often.
_REPEAT_SECONDS = 60


class LogStudioRefusals:
    """Middleware. It stands outside the guard, since an event that lacks the token never reaches a route."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        # The last line for each path, and when it was logged.
        self._logged: dict[str, tuple[str, float]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status = 0

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            if status >= 400 and message.get("body"):
                self._log(scope["path"], f"{status}. {json.loads(message['body'])['error']}")
            await send(message)

        await self._app(scope, receive, noting if scope["path"] in _PATHS else send)

    def _log(self, path: str, reason: str) -> None:
        last, when = self._logged.get(path, ("", 0.0))
        if reason != last or time.monotonic() - when > _REPEAT_SECONDS:
            self._logged[path] = reason, time.monotonic()
            logger.warning("A request to %s was refused with %s", path, reason)
