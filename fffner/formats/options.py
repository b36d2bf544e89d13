"""What the readers share with their callers: options, notes for the user, limits and their errors."""

import logging
import reprlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from fffner.errors import InputError, printable

logger = logging.getLogger(__name__)

MAX_RECORD_CHARACTERS = 20_000_000
MAX_RECORD_TOKENS = 1_000_000
MAX_JSON_DEPTH = 100
# For compressed files that cannot be read as a stream.
MAX_UNPACKED_BYTES = 500_000_000
_MOST_KEPT = 50

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80
_SHORT.maxlevel = 2


@dataclass(frozen=True)
class ReadOptions:
    """How to read an input.

    Attributes:
        tag_names: The names of integer tags, in order.
        lines: Plain text is one record a line, not one a file.
        annotated: The input must hold annotations. If False, bare text will do, and no record is dropped.
        as_text: Read plain text, whatever the content looks like.
        format: The name of the input's format. By default its content decides.
        encoding: The name of the text's encoding. By default it is detected.
        text_column: The column or key that holds the text.
    """

    tag_names: tuple[str, ...] | None = None
    lines: bool = False
    annotated: bool = True
    as_text: bool = False
    format: str | None = None
    encoding: str | None = None
    text_column: str | None = None


@dataclass
class Notes:
    """Collects what the user should know about a reading or a writing. Each list keeps its first 50 items."""

    warnings: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    passed_over: list[str] = field(default_factory=list)
    _more_warnings: int = field(default=0, repr=False)
    _more_files: int = field(default=0, repr=False)

    def warn(self, message: str) -> None:
        if message in self.warnings:
            return
        if len(self.warnings) < _MOST_KEPT:
            self.warnings.append(message)
        else:
            self._more_warnings += 1

    def pass_over(self, name: str) -> None:
        if len(self.passed_over) < _MOST_KEPT:
            self.passed_over.append(name)
        else:
            self._more_files += 1

    def messages(self) -> list[str]:
        """Everything collected, as sentences for the user."""
        messages = list(self.warnings)
        if self._more_warnings:
            messages.append(f"Further warnings, not shown: {self._more_warnings:,}.")
        messages += [f"Left out {reason}: {count:,}." for reason, count in self.dropped.items() if count]
        if self.passed_over:
            more = f" and {self._more_files:,} more" if self._more_files else ""
            messages.append(f"Passed over as unrelated: {', '.join(self.passed_over)}{more}.")
        return messages


@contextmanager
def logged_notes() -> Iterator[Notes]:
    """Notes that are logged as warnings once the block has succeeded."""
    notes = Notes()
    yield notes
    for message in notes.messages():
        logger.warning("%s", printable(message))


@dataclass
class Context:
    """The input that is being read: its name for messages, the options, and the notes to report to."""

    name: str
    options: ReadOptions
    notes: Notes

    def where(self, place: str) -> str:
        """The start of a message about a place, such as "train.conll, line 12"."""
        return f"{self.name}, {place}"


class UnrelatedError(InputError):
    """The file is not broken, but it is not of the kind that was asked for. In a folder, it is skipped."""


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
