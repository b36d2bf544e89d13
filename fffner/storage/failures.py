"""Turns a failed write into an `OutputError`, whichever library reports it."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from fffner.errors import FffnerError, OutputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# safetensors and tokenizers raise no OSError: they end their message with Rust's wording of it.
_RUST_ERROR = re.compile(r"\(os error (\d+)\)")
_NO_TEMPORARY_FOLDER = "No usable temporary directory"


@contextmanager
def writing_to(place: object) -> Iterator[None]:
    """Report any system error in the block as a failure to write `place`."""
    try:
        yield
    except (FffnerError, BrokenPipeError):
        raise
    except Exception as error:
        if not (reason := _reason(error)):
            raise
        raise OutputError(f"Cannot write {place}: {reason}.") from error


@contextmanager
def full_disk_reported() -> Iterator[None]:
    """Report a full disk anywhere in the block, also where a library has wrapped it in an error of another kind."""
    try:
        yield
    except OutputError:
        raise
    except Exception as error:
        for cause in _causes(error):
            if _number(cause) in _NO_ROOM or (isinstance(cause, OSError) and _NO_TEMPORARY_FOLDER in str(cause)):
                place = getattr(cause, "filename", None) or "a file"
                raise OutputError(
                    f"Cannot write {place}: {_reason(cause)}. Free some space; TMPDIR sets the temporary folder."
                ) from error
        raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _number(error: BaseException) -> int | None:
    if isinstance(error, OSError) and error.errno:
        return error.errno
    match = None if isinstance(error, FffnerError) else _RUST_ERROR.search(str(error))
    return int(match[1]) if match else None


def _reason(error: BaseException) -> str | None:
    if isinstance(error, OSError) and _NO_TEMPORARY_FOLDER in str(error):
        return "no temporary folder has room"
    if number := _number(error):
        return os.strerror(number)
    return str(error) if isinstance(error, OSError) or type(error).__name__ == "SafetensorError" else None
