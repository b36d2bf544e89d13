"""The limits on input, and helpers for the readers' error messages."""

import reprlib

from fffner.errors import InputError

MAX_RECORD_CHARACTERS = 20_000_000
MAX_RECORD_TOKENS = 1_000_000
MAX_JSON_DEPTH = 100
# For compressed files that cannot be read as a stream.
MAX_UNPACKED_BYTES = 500_000_000

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80
_SHORT.maxlevel = 2


class UnrelatedError(InputError):
    """The file is not of a kind that was asked for, as opposed to broken. In a folder it is passed over."""


def too_large(where: str) -> InputError:
    return InputError(
        f"{where}: the record is over the limit of {MAX_RECORD_CHARACTERS:,} characters or {MAX_RECORD_TOKENS:,} "
        "tokens. Split it into smaller ones; --lines reads plain text as one record a line."
    )


def too_large_unpacked(name: str) -> InputError:
    return InputError(
        f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. "
        "Split it, or save it as CSV or JSON Lines, which have no such limit."
    )


def show(value: object) -> str:
    """A value from the input, cut to a length that suits a message."""
    return _SHORT.repr(value)
