"""Reads the inbox into one annotation for each text: the one that arrived last."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from fffner.errors import InputError
from fffner.formats import Notes, ReadOptions
from fffner.formats.corrections import annotation_hash, apply_corrections
from fffner.formats.options import UnrelatedError
from fffner.formats.reading import RECORD_SUFFIXES, files_below, read_each
from fffner.records import Record
from fffner.retraining.state import State
from fffner.storage.hashes import hash_value
from fffner.text.identity import text_key

# A file of lines can be half-written and still parse, so the inbox is read only once it has been still for this long.
_STILL_SECONDS = 2.0
_TRIES = 5
_UNFINISHED_SUFFIXES = (".part", ".partial", ".crdownload", ".tmp")
_HASH_DIGITS = 16


class _File(BaseModel):
    content: str
    # For each annotation's hash, its place in the order in which annotations arrived.
    arrivals: dict[str, int]


class Arrivals(State):
    """What the inbox held when it was last read. A file's own time would not do: an edit renews all its records."""

    files: dict[str, _File] = Field(default={})


class Inbox(NamedTuple):
    """`records` are keyed by `text_key`. `files` holds a hash of each file's records, by its name in the inbox."""

    records: dict[str, Record]
    files: dict[str, str]
    notes: list[str]


def read_inbox(folder: Path, state: Path, tag_names: Sequence[str] | None = None) -> Inbox:
    """`state` is the file that remembers the order of arrival.

    Raises:
        InputError: Files are broken or still being written. The message names each of them.
    """
    if not folder.is_dir():
        raise InputError(f"The inbox {folder} does not exist. Make the folder, or change retrain.inbox in params.yaml.")
    known = Arrivals.read(state)
    try:
        files, notes = _read_when_still(folder, ReadOptions(tag_names=tuple(tag_names) if tag_names else None), known)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or folder}: {error.strerror or error}.") from error
    hashes = {name: list(map(annotation_hash, records)) for name, records in files.items()}
    arrivals = _arrivals(hashes, known)
    if arrivals != known:
        arrivals.write(state)

    ordered = sorted(
        (arrivals.files[name].arrivals[key], name, index) for name in files for index, key in enumerate(hashes[name])
    )
    latest: dict[str, Record] = {}
    for record in apply_corrections([files[name][index] for _, name, index in ordered], notes):
        if (older := latest.get(key := text_key(record.text))) and annotation_hash(older) != annotation_hash(record):
            notes.warn(f"{record.where} replaces the annotation of the same text in {older.where}.")
        elif older:
            notes.dropped["copies of an annotated text"] += 1
        latest[key] = record
    return Inbox(latest, {name: file.content for name, file in arrivals.files.items()}, notes.messages())


def _read_when_still(folder: Path, options: ReadOptions, known: Arrivals) -> tuple[dict[str, list[Record]], Notes]:
    after = _changes(folder)
    for _ in range(_TRIES):
        before, notes = after, Notes()
        age = time.time() - max((changed for changed, _ in before.values()), default=0)
        time.sleep(min(_STILL_SECONDS, max(0, _STILL_SECONDS - age)))
        files, faults = _read_files(folder, options, notes, known)
        if (after := _changes(folder)) != before:
            continue
        if faults:
            raise InputError("\n".join(["Nothing was trained. Mend or remove these files:", *faults]))
        # Of the files that arrive between two runs, the one written last counts as the latest.
        return dict(sorted(files.items(), key=lambda item: after[folder / item[0]][0])), notes
    busy = sorted(str(path) for path, _ in before.items() ^ after.items())
    raise InputError(f"Nothing was trained, because {busy[0]} is still being written.")


def _changes(folder: Path) -> dict[Path, tuple[float, int]]:
    """Each file's time of change and size."""
    facts = {path: path.stat() for path in files_below(folder, Notes()) if path.suffix not in _UNFINISHED_SUFFIXES}
    return {path: (stat.st_mtime, stat.st_size) for path, stat in facts.items()}


def _read_files(
    folder: Path, options: ReadOptions, notes: Notes, known: Arrivals
) -> tuple[dict[str, list[Record]], list[str]]:
    files, faults = {}, []
    for path, records in read_each(folder, options, notes):
        name = path.relative_to(folder).as_posix()
        if path.suffix in _UNFINISHED_SUFFIXES:
            notes.pass_over(str(path))
        elif path.suffix.lower() in RECORD_SUFFIXES and not path.stat().st_size:
            faults.append(f"{path}, line 1: the file is empty.")
        elif name != "README.md":
            try:
                files[name] = list(records)
            except InputError as error:
                # The start of an export can look like any other file, and its records must not just vanish.
                if (
                    not isinstance(error, UnrelatedError)
                    or name in known.files
                    or path.suffix.lower() in RECORD_SUFFIXES
                ):
                    faults.append(str(error))
                else:
                    notes.pass_over(str(path))
    return files, faults


def _arrivals(hashes: Mapping[str, Sequence[str]], known: Arrivals) -> Arrivals:
    """A renamed or copied file keeps its annotations' places, and an edited one those of the annotations it kept."""
    by_content = {file.content: file for file in known.files.values()}
    last = max((place for file in known.files.values() for place in file.arrivals.values()), default=0)
    files = {}
    for name, annotations in hashes.items():
        content = hash_value(annotations)[:_HASH_DIGITS]
        earlier = known.files.get(name) or by_content.get(content)
        places = {}
        for annotation in annotations:
            if earlier and annotation in earlier.arrivals:
                places[annotation] = earlier.arrivals[annotation]
            else:
                places[annotation] = last = last + 1
        files[name] = _File(content=content, arrivals=places)
    return Arrivals(files=files)
