"""Reads a file, a folder or standard input, in whichever format it has."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast

from fffner.errors import ConfigError, InputError
from fffner.formats.corrections import apply_corrections
from fffner.formats.options import Context, Notes, ReadOptions, UnrelatedError, logged_notes, show
from fffner.formats.parsing.misreads import watched_for_misreads
from fffner.formats.parsing.objects import records_from_objects
from fffner.formats.parsing.source import PARTNER_SUFFIXES, LivePipe, open_bytes, open_source, partner
from fffner.formats.readers import format_named, read_source
from fffner.records import Record

_DEFAULTS = ReadOptions()


def read(source: Path | str, options: ReadOptions = _DEFAULTS, notes: Notes | None = None) -> Iterator[Record]:
    """Stream the records of a file, of the files below a folder, or of standard input for "-".

    Warnings, and counts of what was left out, go to `notes` as the reading proceeds.

    Raises:
        InputError: The input is missing or broken, or holds no annotations though `options` asks for them.
        ConfigError: The format or the encoding in `options` is unknown.
    """
    context = Context(str(source), _checked(options), notes or Notes())
    if not context.name or "\0" in context.name:
        raise InputError(f"{context.name!r} is not the name of a file or folder.")
    if context.name == "-":
        yield from _read_standard_input(_standard_input(), context.options, context.notes)
    else:
        yield from _whole_input(_read_path(Path(source), context), context)


def read_with_pauses(source: str, options: ReadOptions, notes: Notes) -> Iterator[Record | None]:
    """Like `read`. If a pipe is read by lines, it also yields None whenever it has to wait for the next line."""
    pipe = None
    with suppress(OSError):  # a stream in memory has no descriptor
        if source == "-" and options.lines and not stat.S_ISREG(os.fstat(_standard_input().fileno()).st_mode):
            pipe = LivePipe(_standard_input().fileno())
    if pipe is None:
        yield from read(source, options, notes)
        return
    yield None
    for record in _read_standard_input(pipe, _checked(options), notes):
        yield record
        if record.place == f"line {pipe.lines}" and pipe.is_quiet():
            yield None


def read_annotations(
    source: Path | str,
    tag_names: Sequence[str] | None = None,
    options: ReadOptions = _DEFAULTS,
    notes: Notes | None = None,
) -> list[Record]:
    """All of an input's annotated records, with corrections applied. Notes go to `notes`, or else the log."""
    with logged_notes() if notes is None else nullcontext(notes) as said:
        records = read(source, replace(options, tag_names=tuple(tag_names)) if tag_names else options, said)
        return apply_corrections(list(records), said)


def read_texts(source: Path | str) -> Iterator[Record]:
    """Stream records that need no annotations; of plain text, one for each line. Notes are logged at the end."""
    with logged_notes() as notes:
        yield from read(source, ReadOptions(annotated=False, lines=True), notes)


def read_values(values: Iterable[Any], name: str, tag_names: Sequence[str] | None = None) -> list[Record]:
    """Like `read_annotations`, for the items of a JSON array that are in memory already."""
    placed = ((f"record {number}", value) for number, value in enumerate(values, 1))
    with logged_notes() as notes:
        context = Context(name, ReadOptions(tag_names=tuple(tag_names) if tag_names else None), notes)
        records = watched_for_misreads(records_from_objects(placed, context), name, notes)
        return apply_corrections(list(_whole_input(records, context)), notes)


def read_each(folder: Path, options: ReadOptions, notes: Notes) -> Iterator[tuple[Path, Iterator[Record]]]:
    """Each file below a folder, with a lazy reader of it, which raises UnrelatedError for a file of another kind."""
    options = _checked(options)
    for path in files_below(folder, notes):
        suffix = path.suffix.lower()
        is_read_with_partner = suffix in (".txt", ".ner") and partner(path, PARTNER_SUFFIXES[suffix])
        if not (is_read_with_partner and options.format in (None, "brat", "words")):
            yield path, _read_file(path, Context(str(path), options, notes), named=False)


def files_below(folder: Path, notes: Notes, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The files in order of name. Links are followed, except back to a folder above."""
    above |= {folder.resolve()}
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")) or path.name == "__MACOSX":
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in above:
            yield from files_below(path, notes, above)
        elif not path.exists():
            raise InputError(f"Cannot read {path}: it is a link to nothing.")
        else:
            notes.pass_over(str(path))


def files_read(source: str) -> Iterator[os.stat_result]:
    """The status of each file that reading `source` may open. Errors are ignored, since reading reports them."""
    with suppress(OSError, ValueError, InputError):
        if source == "-":
            yield os.fstat(_standard_input().fileno())
            return
        for path in files_below(Path(source), Notes()) if Path(source).is_dir() else [Path(source)]:
            yield path.stat()
            if (suffix := PARTNER_SUFFIXES.get(path.suffix.lower())) and (other := partner(path, suffix)):
                yield other.stat()


def _checked(options: ReadOptions) -> ReadOptions:
    """Check the options, and turn `format` and `as_text` into a key of `READERS`."""
    if options.encoding is not None:
        try:
            b"a".decode(options.encoding, "ignore")
        except (LookupError, ValueError):
            raise ConfigError(
                f"Unknown encoding {show(options.encoding)}. Expected a name such as utf-8, utf-16, cp1252 or gb18030."
            ) from None
    key = None if options.format is None else format_named(options.format)
    if options.as_text and key not in (None, "text"):
        raise ConfigError(f"--as-text and --from {options.format} contradict each other. Give one of them.")
    return replace(options, format="text" if options.as_text else key)


def _standard_input() -> BufferedIOBase:
    if sys.stdin is None:
        raise InputError("Standard input is closed.")
    return cast(BufferedIOBase, sys.stdin.buffer)


def _whole_input(records: Iterator[Record], context: Context) -> Iterator[Record]:
    """Pass on the records of all that the user named. It is an error if that is unreadable, unrelated or empty."""
    empty = True
    try:
        for record in records:
            empty = False
            yield record
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or context.name}: {error.strerror or error}.") from error
    except UnrelatedError as error:
        raise InputError(" ".join([str(error), *context.notes.messages()])) from None
    if empty and context.options.annotated:
        raise InputError(" ".join([f"{context.name} holds no annotations.", *context.notes.messages()]))


def _read_standard_input(stream: BufferedIOBase, options: ReadOptions, notes: Notes) -> Iterator[Record]:
    context = Context("standard input", options, notes)
    return _whole_input(_read_stream(stream, None, context, named=True), context)


def _read_path(path: Path, context: Context) -> Iterator[Record]:
    if not path.is_dir():
        yield from _read_file(path, context, named=True)
        return
    found = False
    for file, records in read_each(path, context.options, context.notes):
        try:
            yield from records
            found = True
        except UnrelatedError:
            context.notes.pass_over(str(file))
    if not found:
        wanted = "annotation files" if context.options.annotated else ".txt, .md or annotation files"
        raise UnrelatedError(f"{path} holds no {wanted}.")


def _read_file(path: Path, context: Context, *, named: bool) -> Iterator[Record]:
    with open_bytes(path) as stream:
        yield from _read_stream(stream, path, context, named=named)


def _read_stream(stream: BufferedIOBase, path: Path | None, context: Context, *, named: bool) -> Iterator[Record]:
    with open_source(stream, context.name, path, context.options, context.notes, named=named) as source:
        yield from watched_for_misreads(read_source(source), context.name, context.notes)
