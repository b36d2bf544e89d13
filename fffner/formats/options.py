"""What the readers share with their callers: options, notes for the user, limits and their errors."""

import logging
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from fffner.errors import InputError, printable

logger = logging.getLogger(__name__)

MAX_RECORD_CHARACTERS = 20_000_000
MAX_RECORD_TOKENS = 1_000_000
MAX_JSON_DEPTH = 100
# For compressed files that cannot be read as a stream.
MAX_UNPACKED_BYTES = 500_000_000
MOST_LISTED = 50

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
        skip_bad: Go on without the records and files that cannot be read, and list them in a warning.
    """

    tag_names: tuple[str, ...] | None = None
    lines: bool = False
    annotated: bool = True
    as_text: bool = False
    format: str | None = None
    encoding: str | None = None
    text_column: str | None = None
    skip_bad: bool = False


class UnrelatedError(InputError):
    """The file is not broken, but it is not of the kind that was asked for. In a folder, it is skipped."""


class FileError(InputError):
    """The fault is not that of one record, or the file cannot be read beyond it. Reading stops there."""


class FaultsError(InputError):
    """Names everything that could not be read. `--skip-bad` would go on without it."""

    def __init__(self, message: str, faults: "Faults | None" = None) -> None:
        super().__init__(message)
        self.faults = faults


@dataclass
class Faults:
    """What could not be read: the first 50 messages, and the numbers of bad records and of files or their parts."""

    messages: list[str] = field(default_factory=list)
    records: int = 0
    files: int = 0
    is_cut: bool = False

    @property
    def count(self) -> int:
        return self.records + self.files

    def add_record(self, message: str) -> None:
        """Count one record. Its message has a line for each of its faults."""
        self.records += 1
        self._list(message.split("\n"))

    def add_file(self, message: str) -> None:
        self.files += 1
        self._list([message])

    def update(self, other: "Faults") -> None:
        self.records, self.files = self.records + other.records, self.files + other.files
        self.is_cut |= other.is_cut
        self._list(other.messages)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Record the `InputError` of a block that reads one file, instead of raising it."""
        try:
            yield
        except InputError as error:
            if isinstance(error, FaultsError) and error.faults:
                self.update(error.faults)
            else:
                self.add_file(str(error))

    def summary(self, heading: str) -> str:
        """The heading, with the counts in the place of `{}`, and then a line for each message."""
        counts = {
            "bad record" if self.records == 1 else "bad records": self.records,
            "file or part of a file" if self.files == 1 else "files or parts of files": self.files,
        }
        counted = " and ".join(f"{count:,} {noun}" for noun, count in counts.items() if count)
        first = f" The first {MOST_LISTED} faults:" if self.is_cut else ""
        return "\n- ".join([heading.format(counted) + first, *self.messages])

    def error(self) -> FaultsError:
        is_single = len(self.messages) == 1
        return FaultsError(self.messages[0] if is_single else self.summary("Cannot read {}."), self)

    def _list(self, messages: list[str]) -> None:
        room = MOST_LISTED - len(self.messages)
        self.messages += messages[:room]
        self.is_cut |= len(messages) > room


@dataclass
class Notes:
    """Collects what the user should know about a reading or a writing. Each list keeps its first 50 items.

    Attributes:
        failures: What was not read, although the reading went on.
        skip_bad: The user has asked to go on without that, so it is a warning and no error.
    """

    warnings: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    passed_over: list[str] = field(default_factory=list)
    failures: Faults = field(default_factory=Faults)
    skip_bad: bool = False
    _more_warnings: int = field(default=0, repr=False)
    _more_files: int = field(default=0, repr=False)

    def warn(self, message: str) -> None:
        if message in self.warnings:
            return
        if len(self.warnings) < MOST_LISTED:
            self.warnings.append(message)
        else:
            self._more_warnings += 1

    def pass_over(self, name: str) -> None:
        if len(self.passed_over) < MOST_LISTED:
            self.passed_over.append(name)
        else:
            self._more_files += 1

    def update(self, other: "Notes") -> None:
        """Add the notes that were collected apart, as by another process."""
        for message in other.warnings:
            self.warn(message)
        for name in other.passed_over:
            self.pass_over(name)
        self.dropped.update(other.dropped)
        self.failures.update(other.failures)
        self._more_warnings += other._more_warnings
        self._more_files += other._more_files

    def fail(self, message: str) -> None:
        """Record a part of the input that was not read, such as a page. The work goes on, and then ends in an error."""
        self.failures.add_file(message)

    def raise_failures(self) -> None:
        """Raise one `InputError` that names all that was not read, unless the user has asked to skip it."""
        if self.failures.count and not self.skip_bad:
            raise FaultsError(
                self.failures.summary("Could not read {}. The rest of the input was read."), self.failures
            )

    def messages(self) -> list[str]:
        """Everything collected, as sentences for the user."""
        messages = list(self.warnings)
        if self._more_warnings:
            messages.append(f"Further warnings, not shown: {self._more_warnings:,}.")
        messages += [f"Left out {reason}: {count:,}." for reason, count in self.dropped.items() if count]
        if self.passed_over:
            more = f" and {self._more_files:,} more" if self._more_files else ""
            messages.append(f"Passed over as unrelated: {', '.join(self.passed_over)}{more}.")
        if self.failures.count and self.skip_bad:
            messages.append(self.failures.summary("Skipped {}."))
        return messages


@contextmanager
def logged_notes() -> Iterator[Notes]:
    """Notes that are logged as warnings once the block has succeeded. Their failures are raised after that."""
    notes = Notes()
    yield notes
    for message in notes.messages():
        logger.warning("%s", printable(message))
    notes.raise_failures()


@dataclass
class Context:
    """The input that is being read: its name for messages, the options, and the notes to report to.

    Attributes:
        faults: Collects the bad records. Without it, the first one raises its error.
    """

    name: str
    options: ReadOptions
    notes: Notes
    faults: Faults | None = field(default=None, kw_only=True)

    def where(self, place: str) -> str:
        """The start of a message about a place, such as "train.conll, line 12"."""
        return f"{self.name}, {place}"

    @contextmanager
    def one_record(self) -> Iterator[None]:
        """If the block raises an `InputError`, count a bad record and go on to the next."""
        try:
            yield
        except InputError as error:
            if self.faults is None or isinstance(error, FileError | UnrelatedError):
                raise
            self.faults.add_record(str(error))


def raise_faults(messages: Iterable[str]) -> None:
    """Raise one error for all the faults of one record, if it has any."""
    if message := "\n".join(messages):
        raise InputError(message)


def too_large(where: str) -> InputError:
    return FileError(
        f"{where}: the record is over the limit of {MAX_RECORD_CHARACTERS:,} characters or {MAX_RECORD_TOKENS:,} "
        "tokens. Split it into smaller ones; --lines reads plain text as one record a line."
    )


def too_large_unpacked(name: str) -> InputError:
    return FileError(
        f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. "
        "Split it, or save it as CSV or JSON Lines, which have no such limit."
    )


def show(value: object) -> str:
    """A value from the input, cut to a length that suits a message."""
    return _SHORT.repr(value)
