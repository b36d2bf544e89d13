"""How the service reports what went wrong: to the client in full, and to the log without anyone's text."""

import logging
import traceback
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from fffner.errors import FffnerError, InputError, printable

logger = logging.getLogger(__name__)

_SIZE_FAULTS = ("too_long", "string_too_long")
_MOST_NAME_CHARACTERS = 80


class Failure(BaseModel):
    """The body of every reply with a status of 400 or more."""

    error: str


def failure(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": printable(message)}, status, headers)


def log_unexpected(work: str, error: BaseException) -> None:
    """Log where an exception arose, but not its message, which may quote a text."""
    frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    logger.error("%s failed with %s:\n%s", work, type(error).__name__, frames)


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        # FastAPI gives these two causes no more than "There was an error parsing the body".
        if isinstance(error.__cause__, UnicodeError):
            return failure(422, "The body is not UTF-8.")
        if isinstance(error.__cause__, RecursionError | ValueError):
            return failure(422, "The body is not JSON that can be read: it nests too deeply, or has a huge number.")
        return failure(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        return failure(413 if first["type"] in _SIZE_FAULTS else 422, _described(first))

    @app.exception_handler(FffnerError)
    async def failed(_: Request, error: FffnerError) -> JSONResponse:
        return failure(422 if isinstance(error, InputError) else 500, str(error))


def _described(fault: Mapping[str, Any]) -> str:
    """One of pydantic's errors as a sentence that starts with the field, such as `texts[2]`."""
    if fault["type"] == "json_invalid":
        return f"The body is not JSON: {fault['ctx']['error']}, at character {fault['loc'][1]}."
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:_MOST_NAME_CHARACTERS]}" for step in fault["loc"][1:])
    if not (field := "".join(steps).lstrip(".")):
        return "The body must be a JSON object."
    return f"{field}: {fault['msg']}."
