"""The exceptions that fffner raises on purpose. Their messages are written for the user."""

import re

# C0 but the newline, DEL, C1, the characters that reorder or break a line, and the stand-ins for undecodable bytes.
UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with its control characters written as Python escapes, so that no terminal obeys them. Newlines stay."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


class FffnerError(Exception):
    """Base class of every error that fffner raises on purpose."""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(FffnerError):
    """A text or annotation input cannot be read. The message names the file and the place."""


class ConfigError(FffnerError):
    """A parameter is unknown, out of range, or does not fit the others."""


class ModelError(FffnerError):
    """A model folder or backbone is missing, damaged or of a newer format."""


class TrainingError(FffnerError):
    """Training diverged, learned nothing or ran out of memory. The message says what to change."""


class OutputError(FffnerError):
    """A result cannot be written where, or in the format that, it was asked for."""
