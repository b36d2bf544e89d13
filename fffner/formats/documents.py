"""Records from texts whose spans are given as offsets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fffner.errors import InputError
from fffner.formats.decode import without_surrogates
from fffner.formats.entities import CharacterSpan
from fffner.formats.faults import MAX_RECORD_CHARACTERS, too_large
from fffner.formats.fields import parse_spans
from fffner.formats.offsets import Offsets
from fffner.formats.options import Notes, ReadOptions
from fffner.records import Range, Record

UNREADABLE = "unreadable annotations of a record whose text was read"


class Document(NamedTuple):
    """A text as a format gives it.

    Attributes:
        spans: In any shape that `parse_spans` takes.
        left_out: If nobody has annotated the text, what such records are called in the count of those left out.
    """

    text: str
    spans: Sequence[Any]
    meta: Mapping[str, Any]
    left_out: str | None = None


class DocumentReader:
    """Places the spans of one file's texts."""

    def __init__(self, source: str, options: ReadOptions, notes: Notes) -> None:
        self._source, self._options, self._notes = source, options, notes
        self._offsets = Offsets(source, notes)

    def records(self, documents: Iterable[tuple[str, Document]]) -> Iterator[Record]:
        return (record for place, document in documents if (record := self.record(document, place)))

    def record(self, document: Document, place: str) -> Record | None:
        """None if it is left out. Where the text alone will do, none is, and faulty spans are only counted."""
        if document.left_out and self._options.annotated:
            self._notes.dropped[document.left_out] += 1
            return None
        try:
            spans = parse_spans(document.spans, f"{self._source}, {place}")
            return self.from_text(document.text, spans, place, meta=document.meta)
        except InputError:
            if self._options.annotated:
                raise
            self._notes.dropped[UNREADABLE] += 1
            return self.from_text(document.text, [], place, meta=document.meta)

    def from_text(
        self,
        text: str,
        spans: Sequence[CharacterSpan],
        place: str,
        words: tuple[Range, ...] | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> Record:
        where = f"{self._source}, {place}"
        if len(text) > MAX_RECORD_CHARACTERS:
            raise too_large(where)
        if (clean := without_surrogates(text)) != text:
            self._notes.warn(f"{where}: half of a surrogate pair, such as a cut emoji, was replaced by U+FFFD.")
        return Record(clean, self._offsets.entities(clean, spans, where), words, self._source, place, meta or {})
