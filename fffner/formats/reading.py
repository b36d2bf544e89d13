"""Reads a file, a folder or standard input, in whichever format it has."""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path
from typing import Any, TypeVar, cast

from fffner.errors import ConfigError, InputError
from fffner.formats.corrections import apply_corrections
from fffner.formats.options import Context, Faults, Notes, ReadOptions, UnrelatedError, logged_notes, show
from fffner.formats.parsing.misreads import watched_for_misreads
from fffner.formats.parsing.objects import records_from_objects
from fffner.formats.parsing.source import PARTNER_SUFFIXES, LivePipe, open_bytes, open_source, partner
from fffner.formats.readers import format_named, read_source
from fffner.records import Record

_DEFAULTS = ReadOptions()
_Item = TypeVar("_Item", bound=Record | None)


def read(source: Path | str, options: ReadOptions = _DEFAULTS, notes: Notes | None = None) -> Iterator[Record]:
    """Stream the records of a file, of the files below a folder, or of standard input for "-".

    Warnings, and counts of what was left out, go to `notes` as the reading proceeds. So does a file that fails in a
    folder of raw text, and the other files are still read. Without `notes`, that is raised after the last record.

    Raises:
        InputError: The input is missing or broken, or holds no annotations though `options` asks for them.
        ConfigError: The format or the encoding in `options` is unknown.
    """
    yield from read_all([source], options, said := notes or Notes())
    if notes is None:
        said.raise_failures()


def read_all(sources: Sequence[Path | str], options: ReadOptions, notes: Notes) -> Iterator[Record]:
    """Like `read`. Of several inputs, one that fails goes to the failures of `notes`, and the others are still read."""
    return _in_turn(sources, _read_input, options, notes)


def read_with_pauses(sources: str | Sequence[str], options: ReadOptions, notes: Notes) -> Iterator[Record | None]:
    """Like `read_all`. If a pipe is read by lines, it also yields None whenever it has to wait for the next line."""
    return _in_turn([sources] if isinstance(sources, str) else sources, _read_live, options, notes)


def read_annotations(
    source: Path | str,
    tag_names: Sequence[str] | None = None,
    options: ReadOptions = _DEFAULTS,
    notes: Notes | None = None,
) -> list[Record]:
    """All of an input's annotated records, with corrections applied. Notes go to `notes`, or else the log."""
    with logged_notes() if notes is None else nullcontext(notes) as said:
        records = list(read(source, replace(options, tag_names=tuple(tag_names)) if tag_names else options, said))
        said.raise_failures()
        return apply_corrections(records, said)


def read_texts(source: Path | str, *, skip_bad: bool = False) -> Iterator[Record]:
    """Stream records that need no annotations; of plain text, one for each line. Notes are logged at the end."""
    with logged_notes() as notes:
        yield from read(source, ReadOptions(annotated=False, lines=True, skip_bad=skip_bad), notes)


def read_values(
    values: Iterable[Any], name: str, options: ReadOptions = _DEFAULTS, notes: Notes | None = None
) -> list[Record]:
    """Like `read_annotations`, for the items of a JSON array that are in memory already."""
    placed = ((f"record {number}", value) for number, value in enumerate(values, 1))
    with logged_notes() if notes is None else nullcontext(notes) as said:
        context = Context(name, options, said)
        records = _good_records(lambda: records_from_objects(placed, context), context)
        return apply_corrections(list(_whole_input(records, context)), said)


def read_each(
    folder: Path, options: ReadOptions, notes: Notes, faults: Faults | None = None
) -> Iterator[tuple[Path, Iterator[Record]]]:
    """Each file below a folder, with a lazy reader of it, which raises UnrelatedError for a file of another kind."""
    options = checked_options(options)
    for path in files_below(folder, notes, faults):
        suffix = path.suffix.lower()
        is_read_with_partner = suffix in (".txt", ".ner") and partner(path, PARTNER_SUFFIXES[suffix])
        if not (is_read_with_partner and options.format in (None, "brat", "words")):
            yield path, _read_file(path, Context(str(path), options, notes), named=False)


def read_file(path: Path, options: ReadOptions, notes: Notes, *, named: bool) -> Iterator[Record]:
    """The records of one file. Unless the user has `named` it, it is read as in a folder; see `read_each`."""
    return _read_file(path, Context(str(path), checked_options(options), notes), named=named)


def files_below(
    folder: Path, notes: Notes, faults: Faults | None = None, above: frozenset[Path] = frozenset()
) -> Iterator[Path]:
    """The files in order of name. Links are followed, except back to a folder above.

    A link to nothing, or a folder that cannot be listed, goes to `faults`. Without them it is an error.
    """
    above |= {folder.resolve()}
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")) or path.name == "__MACOSX":
            continue
        with nullcontext() if faults is None else faults.collecting():
            try:
                if path.is_file():
                    yield path
                elif path.is_dir() and path.resolve() not in above:
                    yield from files_below(path, notes, faults, above)
                elif not path.exists():
                    raise InputError(f"Cannot read {path}: it is a link to nothing.")
                else:
                    notes.pass_over(str(path))
            except PermissionError as error:
                raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def files_read(source: str) -> Iterator[os.stat_result]:
    """The status of each file that reading `source` may open. Errors are ignored, since reading reports them."""
    with suppress(OSError, ValueError, InputError):
        if source == "-":
            yield os.fstat(standard_input().fileno())
            return
        for path in files_below(Path(source), Notes(), Faults()) if Path(source).is_dir() else [Path(source)]:
            yield path.stat()
            if (suffix := PARTNER_SUFFIXES.get(path.suffix.lower())) and (other := partner(path, suffix)):
                yield other.stat()


def _in_turn(
    sources: Sequence[Path | str], read_one: Callable[[Context], Iterator[_Item]], options: ReadOptions, notes: Notes
) -> Iterator[_Item]:
    """Read each input. If some fail and none gives a record, raise at once, so that no empty output is written."""
    options, failed, empty = checked_options(options), notes.failures.count, True
    notes.skip_bad |= options.skip_bad
    for source in sources:
        with notes.failures.collecting() if len(sources) > 1 else nullcontext():
            for item in read_one(Context(str(source), options, notes)):
                empty &= item is None
                yield item
    if empty and notes.failures.count > failed:
        raise InputError(str(notes.failures.error()))


def _read_input(context: Context) -> Iterator[Record]:
    if not context.name or "\0" in context.name:
        raise InputError(f"{context.name!r} is not the name of a file or folder.")
    if context.name == "-":
        return _read_standard_input(standard_input(), context.options, context.notes)
    return _whole_input(_read_path(Path(context.name), context), context)


def _read_live(context: Context) -> Iterator[Record | None]:
    pipe, is_by_lines = None, context.name == "-" and context.options.lines
    with suppress(OSError):  # a stream in memory has no descriptor
        if is_by_lines and not stat.S_ISREG(os.fstat(standard_input().fileno()).st_mode):
            pipe = LivePipe(standard_input().fileno())
    if pipe is None:
        yield from _read_input(context)
        return
    yield None
    for record in _read_standard_input(pipe, context.options, context.notes):
        yield record
        if record.place == f"line {pipe.lines}" and pipe.is_quiet():
            yield None


def checked_options(options: ReadOptions) -> ReadOptions:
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


def standard_input() -> BufferedIOBase:
    if sys.stdin is None:
        raise InputError("Standard input is closed.")
    return cast(BufferedIOBase, sys.stdin.buffer)


def _whole_input(records: Iterator[Record], context: Context) -> Iterator[Record]:
    """Pass on the records of all that the user named. It is an error if that is unreadable, unrelated or empty."""
    empty, failed = True, context.notes.failures.count
    try:
        for record in records:
            empty = False
            yield record
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or context.name}: {error.strerror or error}.") from error
    except UnrelatedError as error:
        raise InputError(" ".join([str(error), *context.notes.messages()])) from None
    if empty and context.options.annotated and context.notes.failures.count > failed:
        raise InputError(str(context.notes.failures.error()))
    if empty and context.options.annotated:
        raise InputError(" ".join([f"{context.name} holds no annotations.", *context.notes.messages()]))


def _read_standard_input(stream: BufferedIOBase, options: ReadOptions, notes: Notes) -> Iterator[Record]:
    context = Context("standard input", options, notes)
    return _whole_input(_read_stream(stream, None, context, named=True), context)


def _read_path(path: Path, context: Context) -> Iterator[Record]:
    if not path.is_dir():
        yield from _read_file(path, context, named=True)
        return
    options, notes = context.options, context.notes
    # Annotations are of use only as a whole, so their faults are an error of the reading itself.
    faults = Faults() if options.annotated and not options.skip_bad else notes.failures
    found, failed = False, faults.count
    for file, records in read_each(path, options, notes, faults):
        with faults.collecting():
            try:
                yield from records
                found = True
            except UnrelatedError:
                notes.pass_over(str(file))
    if faults.count and faults is not notes.failures:
        raise faults.error()
    if not found and faults.count == failed:
        wanted = "annotation files" if options.annotated else "text files, documents or annotation files"
        raise UnrelatedError(f"{path} holds no {wanted}.")


def _read_file(path: Path, context: Context, *, named: bool) -> Iterator[Record]:
    with open_bytes(path) as stream:
        yield from _read_stream(stream, path, context, named=named)


def _read_stream(stream: BufferedIOBase, path: Path | None, context: Context, *, named: bool) -> Iterator[Record]:
    with open_source(stream, context.name, path, context.options, context.notes, named=named) as source:
        # A pipe may never end, so its first bad record is reported at once.
        yield from _good_records(lambda: read_source(source), source, at_once=isinstance(stream, LivePipe))


def _good_records(
    read_file: Callable[[], Iterator[Record]], context: Context, at_once: bool = False
) -> Iterator[Record]:
    """The records of one file. After a bad one, the rest is only searched for more, unless bad ones are skipped."""
    faults, notes, skip_bad = Faults(), context.notes, context.options.skip_bad
    context.faults = None if at_once and not skip_bad else faults
    notes.skip_bad |= skip_bad
    try:
        for record in watched_for_misreads(read_file(), context.name, notes):
            if skip_bad or not faults.count:
                yield record
    except InputError as error:
        if not faults.count or (skip_bad and not isinstance(error, UnrelatedError)):
            raise
        if not isinstance(error, UnrelatedError):  # which only says that no good record is left
            faults.add_file(str(error))
    finally:
        if skip_bad:
            notes.failures.update(faults)
    if faults.count and not skip_bad:
        if not context.options.annotated:
            notes.warn(f"{context.name} was read only down to its first bad record. --skip-bad reads the rest too.")
        raise faults.error()
