"""Builds records in files that give one token at a time."""

from collections.abc import Sequence
from dataclasses import replace

import regex

from fffner.formats.entities import CharacterSpan, entities_from
from fffner.formats.faults import MAX_RECORD_CHARACTERS, MAX_RECORD_TOKENS, too_large
from fffner.formats.meta import SharedCells
from fffner.formats.options import Notes
from fffner.formats.tags import record_from_word_spans, spans_from_tags
from fffner.records import Record
from fffner.text.words import UNSPACED

# A comment such as "# text = Ada sang."
COMMENT_FIELD = regex.compile(r"# ?([\w.]+) = ?(.*)")
_UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}]")


class RecordBuilder:
    """Gathers the tokens of one record.

    Attributes:
        cells: The other cells of its rows. Those that they share become its `meta`.
    """

    def __init__(self, source: str, notes: Notes) -> None:
        self._source, self._notes = source, notes
        self._place, self._size = "", 0
        self._tags: list[Sequence[str]] = []
        self.tokens: list[str] = []
        self.cells = SharedCells()

    def add(self, token: str, tags: Sequence[str], place: str) -> None:
        """`tags` has the token's tag in the standard spelling, and then one for each level of nested entities."""
        if not self.tokens:
            self._place, self._size = place, 0
        self.tokens.append(token)
        self._tags.append(tags)
        self._size += len(token) + len(tags[0])
        if len(self.tokens) > MAX_RECORD_TOKENS or self._size > MAX_RECORD_CHARACTERS:
            raise too_large(f"{self._source}, {self._place}")

    def close(self) -> list[Record]:
        """The record so far, if there is one. The next token starts another."""
        if not self.tokens:
            return []
        tokens, tags, self.tokens, self._tags = self.tokens, self._tags, [], []
        labels: dict[tuple[int, int], str] = {}
        for level in zip(*tags, strict=True):
            for start, end, label in spans_from_tags(level):
                if labels.setdefault((start, end), label) != label:
                    self._notes.dropped["nested entities that cover the same words as the one around them"] += 1
        spans = [(*edges, label) for edges, label in labels.items()]
        record = record_from_word_spans(tokens, spans, source=self._source, place=self._place, notes=self._notes)
        return [replace(record, meta=meta) if (meta := self.cells.take()) else record]


def as_written(record: Record, raw_text: str, notes: Notes) -> Record:
    """In a script without spaces, take the `# text` line as the text, since prediction will see such text."""
    if not _UNSPACED_CHARACTER.search(raw_text) or len(_UNSPACED_CHARACTER.findall(raw_text)) * 5 < len(raw_text):
        return record
    joined = [index for index, character in enumerate(record.text) if not character.isspace()]
    raw = [index for index, character in enumerate(raw_text) if not character.isspace()]
    if [record.text[index] for index in joined] != [raw_text[index] for index in raw]:
        notes.warn(f"{record.where}: the tokens do not spell the '# text' line, so they were joined by spaces.")
        return record
    moved = dict(zip(joined, raw, strict=True))
    spans = [CharacterSpan(moved[entity.start], moved[entity.end - 1] + 1, entity.label) for entity in record.entities]
    return replace(record, text=raw_text, entities=entities_from(raw_text, spans, record.where, notes), words=None)
