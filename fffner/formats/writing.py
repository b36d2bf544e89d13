"""Writes records as JSON Lines, CoNLL, CSV, Parquet, Label Studio tasks or HTML."""

import csv
import io
import json
import re
import shutil
import sys
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from fffner.errors import UNPRINTABLE, OutputError, printable
from fffner.formats.cells import guard_cell
from fffner.formats.decode import without_surrogates
from fffner.formats.html import html_page
from fffner.formats.options import Notes
from fffner.formats.tags import outermost, tags_from_spans
from fffner.formats.token_rows import FFFNER_HEADER
from fffner.records import Range, Record
from fffner.storage.failures import writing_to
from fffner.storage.files import atomic_file, is_stream
from fffner.text.words import cut_words, split_words

FORMATS = ("jsonl", "conll", "csv", "parquet", "label-studio", "html")
_EXTENSIONS = {
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".conll", ".iob", ".iob2", ".bio"), "conll"),
    **dict.fromkeys((".html", ".htm"), "html"),
    ".csv": "csv",
    ".parquet": "parquet",
    ".json": "label-studio",
}
_UNBROKEN = re.compile(r"[^ \t\r\n]+")
# JSON allows these unescaped, but many programs would split a line at them.
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")


def format_for(path: Path) -> str | None:
    """The format that a file's extension stands for, if any."""
    return _EXTENSIONS.get(path.suffix.lower())


def write(
    records: Iterable[Record],
    to: str,
    path: Path | None = None,
    notes: Notes | None = None,
    *,
    sources: bool = False,
    unbuffered: bool = False,
) -> None:
    """Stream records to `path`, atomically, or to standard output. What a format cannot hold is counted in `notes`.

    With `sources`, JSON Lines also name the file that each record came from, as Parquet and HTML always do.
    With `unbuffered`, a pipe or terminal gets each record before the next is asked for.

    Raises:
        OutputError: The format is unknown, or the place cannot be written.
        BrokenPipeError: The reader of standard output has left, as `head` does.
    """
    if to not in FORMATS:
        raise OutputError(f"Unknown format '{to}'. Expected one of: {', '.join(FORMATS)}.")
    records, notes = map(_encodable, records), notes or Notes()
    if to == "jsonl" and not sources:
        records = (replace(record, source="") for record in records)
    if path is None:
        with writing_to("to standard output"):
            _write_standard_output(records, to, notes, unbuffered)
    elif is_stream(path):
        with writing_to(path), path.open("ab") as stream:
            _write_stream(records, to, stream, notes, unbuffered)
    elif path.is_dir():
        raise OutputError(f"Cannot write {path}: it is a folder.")
    elif to == "parquet":
        _write_parquet(records, path)
    else:
        with atomic_file(path) as temporary, temporary.open("wb") as stream:
            _write_stream(records, to, stream, notes, unbuffered=False)


def _write_standard_output(records: Iterable[Record], to: str, notes: Notes, unbuffered: bool) -> None:
    if sys.stdout is None:
        raise OutputError("Standard output is closed. Name a file with -o.")
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer"):
        _write_stream(records, to, sys.stdout.buffer, notes, unbuffered)
    elif to == "parquet":
        raise OutputError("Parquet is binary, and standard output takes only text here. Name a file.")
    else:  # a notebook
        sys.stdout.writelines(_TEXT_WRITERS[to](records, notes))
    sys.stdout.flush()


def _write_stream(records: Iterable[Record], to: str, stream: BinaryIO, notes: Notes, unbuffered: bool) -> None:
    terminal = stream.isatty()
    if to != "parquet":
        for part in _TEXT_WRITERS[to](records, notes):
            stream.write((_for_terminal(part, to) if terminal else part).encode())
            if unbuffered:
                stream.flush()
        return
    if terminal:
        raise OutputError("Parquet is binary, and the output is a terminal. Name a file with -o.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "records.parquet")
        _write_parquet(records, path)
        with path.open("rb") as file:
            shutil.copyfileobj(file, stream)


def _for_terminal(part: str, to: str) -> str:
    """Control characters as escapes. JSON stays valid, and tabs and line ends keep the layout of the other formats."""
    if to in ("jsonl", "label-studio"):
        return UNPRINTABLE.sub(_json_escape, part)
    return "\t".join(map(printable, part.replace("\r\n", "\n").split("\t")))


def _write_parquet(records: Iterable[Record], path: Path) -> None:
    from fffner.storage.tables import write_records  # pyarrow is slow to import

    write_records(path, records)


def _encodable(record: Record) -> Record:
    clean = without_surrogates
    entities = tuple(replace(entity, label=clean(entity.label), text=clean(entity.text)) for entity in record.entities)
    return Record(clean(record.text), entities, record.words, clean(record.source), record.place)


def _json(value: Any) -> str:
    return _LINE_BREAKS.sub(_json_escape, json.dumps(value, ensure_ascii=False))


def _json_escape(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"


def _jsonl(records: Iterable[Record], notes: Notes) -> Iterator[str]:
    return (_json(record.to_dict() | ({"source": record.source} if record.source else {})) + "\n" for record in records)


def _label_studio(records: Iterable[Record], notes: Notes) -> Iterator[str]:
    """Tasks with pre-annotations, for `<Labels name="label" toName="text">` and `<Text name="text" value="$text"/>`."""
    opening = "["
    for record in records:
        results = [
            {
                "id": f"e{number}",
                "from_name": "label",
                "to_name": "text",
                "type": "labels",
                "value": {"start": entity.start, "end": entity.end, "text": entity.text, "labels": [entity.label]},
                **({} if entity.score is None else {"score": entity.score}),
            }
            for number, entity in enumerate(record.entities, 1)
        ]
        prediction: dict[str, Any] = {"model_version": "fffner", "result": results}
        if scores := [entity.score for entity in record.entities if entity.score is not None]:
            prediction["score"] = min(scores)  # sorting by it brings the doubtful tasks first
        yield f"{opening}\n{_json({'data': {'text': record.text}, 'predictions': [prediction]})}"
        opening = ","
    yield "[]\n" if opening == "[" else "\n]\n"


def _tagged(records: Iterable[Record], notes: Notes) -> Iterator[tuple[int, Record, list[tuple[Range, str]]]]:
    """Each record's number, and its words with BIO tags. No word holds a space or looks like a document boundary."""
    for number, record in enumerate(records, 1):
        text = record.text
        words = split_words(text) if record.words is None else list(record.words)
        words = cut_words(words, (edge for entity in record.entities for edge in (entity.start, entity.end)))
        words = [match.span() for word in words for match in _UNBROKEN.finditer(text, *word)]
        words = cut_words(words, (start + 1 for start, end in words if text[start:end] == "-DOCSTART-"))
        if not words:
            notes.dropped["records with no words, which a token a line cannot show"] += 1
            continue
        starts, ends = [start for start, _ in words], [end for _, end in words]
        spans = [(bisect_left(starts, e.start), bisect_right(ends, e.end), e.label) for e in record.entities]
        kept = outermost(span for span in spans if span[0] < span[1])
        if len(kept) < len(spans):
            notes.dropped["entities that overlap a longer one, which tags cannot show"] += len(spans) - len(kept)
        yield number, record, list(zip(words, tags_from_spans(kept, len(words)), strict=True))


def _conll(records: Iterable[Record], notes: Notes) -> Iterator[str]:
    for _, record, words in _tagged(records, notes):
        yield "".join(f"{record.text[start:end]}\t{tag}\n" for (start, end), tag in words) + "\n"


def _csv(records: Iterable[Record], notes: Notes) -> Iterator[str]:
    yield ",".join(FFFNER_HEADER) + "\r\n"
    for number, record, words in _tagged(records, notes):
        rows = io.StringIO()
        writer = csv.writer(rows)
        scores = {(entity.start, f"B-{entity.label}"): entity.score for entity in record.entities}
        for (start, end), tag in words:
            writer.writerow([number, guard_cell(record.text[start:end]), tag, start, end, scores.get((start, tag))])
        yield rows.getvalue()


_TEXT_WRITERS: dict[str, Callable[[Iterable[Record], Notes], Iterator[str]]] = {
    "jsonl": _jsonl,
    "conll": _conll,
    "csv": _csv,
    "label-studio": _label_studio,
    "html": lambda records, _: html_page(records),
}
