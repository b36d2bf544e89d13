"""Tables with one span in each row: columns for the text, the start, the end and the label."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fffner.errors import InputError
from fffner.formats.options import show
from fffner.formats.parsing.entities import CharacterSpan
from fffner.formats.parsing.fields import (
    END_KEYS,
    LABEL_KEYS,
    SPAN_KEYS,
    START_KEYS,
    TEXT_KEYS,
    Fields,
    SharedCells,
    other_keys,
    parse_spans,
)
from fffner.formats.parsing.offsets import Document

# `entity` names the type only if no other column does: it may also repeat the span's words.
_LABEL_KEYS = sorted(LABEL_KEYS, key=lambda key: key == "entity")
_SPACE = re.compile(r"\s")
_QUOTE_KEYS = ("spantext", "entitytext", "mention", "mentiontext", "surface", "surfaceform")


@dataclass(frozen=True)
class SpanColumns:
    """The plain names of the columns. `quote` repeats the span's words."""

    text: str
    start: str
    end: str
    label: str
    quote: str | None = None


def has_offset_columns(names: Iterable[str]) -> bool:
    known = set(names)
    return not known.isdisjoint(START_KEYS) and not known.isdisjoint(END_KEYS)


def find_span_columns(sample: Sequence[Fields], *, text_is_named: bool) -> SpanColumns | None:
    """The columns of the first rows, or None if a row is not one span."""
    names = dict.fromkeys(name for row in sample for name in row)
    if any(isinstance(row.get(key), list | dict) for row in sample for key in (*SPAN_KEYS, "tokens")):
        return None
    start, end, label = (
        next((key for key in keys if key in names), "") for keys in (START_KEYS, END_KEYS, _LABEL_KEYS)
    )
    texts = ["text"] if text_is_named else [key for key in (*TEXT_KEYS, "context") if key in names]
    if not (start and end and label and texts):
        return None
    # Where `sentence` stands beside `text`, the latter holds only the span's words.
    text = max(texts, key=lambda key: sum(len(str(row.get(key) or "")) for row in sample))
    columns = SpanColumns(text, start, end, label)
    quotes = (name for row in sample for name in _repeating_span(row, columns))
    return SpanColumns(text, start, end, label, next((key for key in _QUOTE_KEYS if key in names), next(quotes, None)))


def span_documents(
    rows: Iterable[tuple[str, Fields]], columns: SpanColumns, source: str
) -> Iterator[tuple[str, Document]]:
    """Rows with the same text are one document wherever they stand, so all are read before the first is given."""
    own = {columns.text, columns.start, columns.end, columns.label, columns.quote or columns.text, "score"}
    found: dict[str, tuple[str, str, list[CharacterSpan], SharedCells]] = {}
    for place, row in rows:
        where = f"{source}, {place}"
        if not isinstance(text := row.get(columns.text), str):
            raise InputError(f"{where}: expected a text, found {show(text)}.")
        key = _SPACE.sub(" ", text)  # an edited row may have another kind of space, and its offsets still hold
        *_, spans, cells = found.get(key) or found.setdefault(key, (text, place, [], SharedCells()))
        spans += _spans(row, columns, where)
        cells.add(other_keys(row, own).items())
    for text, place, spans, cells in found.values():
        yield place, Document(text, spans, cells.take())


def _spans(row: Fields, columns: SpanColumns, where: str) -> list[CharacterSpan]:
    span = {"start": row.get(columns.start), "end": row.get(columns.end), "label": row.get(columns.label)}
    if all(map(_is_empty, span.values())):
        return []
    quote = row.get(columns.quote) if columns.quote else None
    return [found._replace(where=where) for found in parse_spans([{**span, "text": quote}], where)]


def _is_empty(cell: Any) -> bool:
    return cell is None or str(cell).strip() in ("", "nan", "NaN", "NA")


def _repeating_span(row: Fields, columns: SpanColumns) -> list[str]:
    """The other columns that hold just the words of this row's span."""
    try:
        spans = _spans(row, columns, "")
    except InputError:
        return []
    words = {str(row.get(columns.text))[span.start : span.end] for span in spans}
    others = (name for name in row if name not in (columns.text, columns.start, columns.end, columns.label))
    return [name for name in others if isinstance(row[name], str) and row[name] in words and not row[name].isdecimal()]
