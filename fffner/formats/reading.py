"""Reads a file, a folder or standard input."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from fffner.errors import InputError
from fffner.formats.decode import TextFile, open_bytes
from fffner.formats.detect import read_content
from fffner.formats.faults import UnrelatedError
from fffner.formats.options import Notes, ReadOptions, logged_notes
from fffner.formats.pairs import partner, read_brat, read_words
from fffner.formats.tags import is_evident_tag
from fffner.records import Record

_STANDARD_INPUT = "standard input"
_PARQUET_STARTS = (b"PAR1\x15", b"PAR1\x19")
_DEFAULTS = ReadOptions()


def read(source: Path | str, options: ReadOptions = _DEFAULTS, notes: Notes | None = None) -> Iterator[Record]:
    """Stream the records of a file, of the files below a folder, or of standard input for "-".

    Warnings, and counts of what was left out, go to `notes` as the reading proceeds.

    Raises:
        InputError: The input is missing or broken, or holds no annotations though `options` asks for them.
    """
    notes = notes or Notes()
    name = _STANDARD_INPUT if str(source) == "-" else str(source)
    if not name or "\0" in name:
        raise InputError(f"{name!r} is not the name of a file or folder.")
    empty = True
    try:
        if str(source) == "-":
            if sys.stdin is None:
                raise InputError("Standard input is closed.")
            records = _read_stream(cast(BufferedIOBase, sys.stdin.buffer), name, None, options, notes, named=True)
        elif Path(source).is_dir():
            records = _read_folder(Path(source), options, notes)
        else:
            records = _read_file(Path(source), name, options, notes, named=True)
        for record in records:
            empty = False
            yield record
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or name}: {error.strerror or error}.") from error
    except UnrelatedError as error:
        raise InputError(" ".join([str(error), *notes.messages()])) from None
    if empty and options.annotated:
        raise InputError(" ".join([f"{name} holds no annotations.", *notes.messages()]))


def read_annotations(source: Path | str, tag_names: Sequence[str] | None = None) -> list[Record]:
    """All of an input's annotated records. What the reader has to say about them is logged."""
    with logged_notes() as notes:
        return list(read(source, ReadOptions(tag_names=tuple(tag_names) if tag_names else None), notes))


def read_each(folder: Path, options: ReadOptions, notes: Notes) -> Iterator[tuple[Path, Iterator[Record]]]:
    """Each file below a folder, with a lazy reader of it, which raises UnrelatedError for a file of another kind."""
    for path in files_below(folder, notes):
        if options.as_text or not _is_read_with_partner(path):
            yield path, _read_file(path, str(path), options, notes, named=False)


def _read_folder(folder: Path, options: ReadOptions, notes: Notes) -> Iterator[Record]:
    found = False
    for path, records in read_each(folder, options, notes):
        try:
            yield from records
            found = True
        except UnrelatedError:
            notes.pass_over(str(path))
    if not found:
        wanted = "annotation files" if options.annotated else ".txt, .md or annotation files"
        raise UnrelatedError(f"{folder} holds no {wanted}.")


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


def _is_read_with_partner(path: Path) -> bool:
    other = {".txt": ".ann", ".ner": ".words"}.get(path.suffix.lower())
    return other is not None and partner(path, other) is not None


def _read_file(path: Path, name: str, options: ReadOptions, notes: Notes, *, named: bool) -> Iterator[Record]:
    suffix = "" if options.as_text else path.suffix.lower()
    with open_bytes(path) as stream:
        if suffix == ".ann":
            yield from read_brat(path, notes)
        elif suffix == ".txt" and options.annotated and (ann := partner(path, ".ann")):
            yield from read_brat(ann, notes)
        elif suffix == ".words":
            yield from read_words(path, partner(path, ".ner"), options, notes)
        elif suffix == ".ner" and (words := partner(path, ".words")):
            yield from read_words(words, path, options, notes)
        elif suffix == ".ner" and _has_only_tags(path):
            raise InputError(f"{name} has no words: {path.with_suffix('.words')} is missing.")
        else:
            yield from _read_stream(stream, name, path, options, notes, named=named)


def _has_only_tags(path: Path) -> bool:
    """Whether a `.ner` file is half of a pair, and not CoNLL columns under that name."""
    with open_bytes(path) as stream:
        cells = TextFile(stream, str(path), Notes()).head.split()
    return sum(map(is_evident_tag, cells)) > len(cells) * 0.9


def _read_stream(
    stream: BufferedIOBase, name: str, path: Path | None, options: ReadOptions, notes: Notes, *, named: bool
) -> Iterator[Record]:
    suffix = path.suffix.lower() if path else ""
    start = stream.read(len(_PARQUET_STARTS[0]))
    if options.as_text or start not in _PARQUET_STARTS:
        if suffix == ".parquet" and not options.as_text:
            raise InputError(f"{name} cannot be read as Parquet: it does not start as a Parquet file does.")
        yield from read_content(stream, start, name, suffix, options, notes, named=named)
        return
    from fffner.formats.parquet import read_parquet  # pyarrow is slow to import

    if path and stream.seekable():
        yield from read_parquet(path, name, options, notes)
        return
    with tempfile.TemporaryDirectory() as folder:  # Parquet is read from its end, which a pipe does not allow
        copy = Path(folder, "input.parquet")
        with copy.open("wb") as file:
            file.write(start)
            shutil.copyfileobj(stream, file)
        yield from read_parquet(copy, name, options, notes)
