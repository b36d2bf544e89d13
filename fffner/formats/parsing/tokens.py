"""Builds records in files that give one token at a time."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple

import regex

from fffner.formats.options import MAX_RECORD_CHARACTERS, MAX_RECORD_TOKENS, Notes, too_large
from fffner.formats.parsing.entities import CharacterSpan, entities_from
from fffner.formats.parsing.fields import SharedCells
from fffner.formats.parsing.source import Spool
from fffner.formats.parsing.tags import (
    OUTSIDE,
    WordSpan,
    evident_tags,
    record_from_word_spans,
    share_of_tags,
    spans_from_tags,
    spelling_of,
    standard_tag,
)
from fffner.records import Record
from fffner.text.words import UNSPACED

CHUNK_TYPES = frozenset(("NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "QP", "WHNP"))
Column = Sequence[str]

# A comment such as "# text = Ada sang."
COMMENT_FIELD = regex.compile(r"# ?([\w.]+) = ?(.*)")
_UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}]")

_LANGUAGE = regex.compile(r"(?:[a-z]{2,3}(?:-[a-z]+)*|simple):(?P<token>.*)")
_POSITION = regex.compile(r"(?P<token>\ufffd+|\X)(?P<position>[0-9]{1,2})")
_NAMES = {_LANGUAGE: "a language code before it", _POSITION: "its position in its word after it"}


class TagColumns(NamedTuple):
    """The column of entities, later ones of entities inside those, and whether yet another one has entity tags."""

    outer: int
    nested: tuple[int, ...] = ()
    has_rival: bool = False


def find_tag_columns(columns: Sequence[Column], usual: int) -> TagColumns | None:
    """The tag columns of a sample, or None if none shows tags. Among rivals, `usual` is preferred, then the last."""
    shares = [share_of_tags(column) for column in columns]
    showing = [index for index, share in enumerate(shares) if share >= 0.1]
    entities = [index for index in showing if not holds_chunks(columns[index])]
    positioned = [index for index in entities if shares[index] >= 0.5 and evident_tags(columns[index]) - OUTSIDE]
    if positioned:
        first, *later = positioned
        following = [first + 1] if first + 1 in entities and set(columns[first + 1]) == {"O"} else []
        if list(nested_columns(columns, first, later)) == later:
            return TagColumns(first, (*following, *later))
        return TagColumns(usual if usual in positioned else positioned[-1], has_rival=True)
    # A token such as O or I-95 can make the first column look like tags, and tags can stand first.
    if entities[:1] == [0]:
        entities = [0] if all(shares[0] > shares[index] for index in entities[1:]) else entities[1:]
    candidates = [index for index in entities if set(columns[index]) != {"O"}] or entities or showing
    return TagColumns(usual if usual in candidates else candidates[-1]) if candidates else None


def holds_chunks(column: Column) -> bool:
    """Whether these are tags of syntactic chunks, such as noun phrases, which are no entities."""
    spelling = spelling_of(column)
    counts = Counter(column)
    types = {tag: standard_tag(tag, spelling)[2:].upper() for tag in counts if tag not in OUTSIDE}
    chunks = sum(counts[tag] for tag, name in types.items() if name in CHUNK_TYPES)
    return chunks * 3 > sum(counts[tag] for tag in types) * 2


def nested_columns(columns: Sequence[Column], outer: int, candidates: Iterable[int]) -> tuple[int, ...]:
    """The candidates whose spans lie inside those of `outer`. One with the very same spans only types them anew."""
    edges = {span[:2] for span in _spans(columns[outer])}
    span_at = {row: (start, end) for start, end in edges for row in range(start, end)}

    def is_nested(column: Column) -> bool:
        inner = {span[:2] for span in _spans(column)}
        outside = sum(start not in span_at or end > span_at[start][1] for start, end in inner)
        return inner != edges and outside * 20 <= len(inner)

    return tuple(index for index in candidates if is_nested(columns[index]))


def _spans(column: Column) -> list[WordSpan]:
    spelling = spelling_of(column)
    return spans_from_tags([standard_tag(tag, spelling) for tag in column])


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


def without_marks(records: Iterator[Record], notes: Notes) -> Iterator[Record]:
    """The records of one file. They wait, on disk if they are many, until a token has no mark or the file ends."""
    marks, positions = list(_NAMES), _Positions()
    with Spool() as waiting:
        for record in records:
            waiting.append(record)
            tokens = _tokens(record)
            marks = [mark for mark in marks if record.words is not None and all(map(mark.fullmatch, tokens))]
            if not marks:
                break
            if _POSITION in marks:
                positions.add(tokens)
        if marks and marks[0] is _POSITION and not positions.are_plausible():
            marks = []
        for record in chain(waiting, records):
            yield _unmarked(record, marks[0], notes) if marks else record


class _Positions:
    """Tells positions in words from the last digits of numbers and codes, such as 10, 25 or A4."""

    def __init__(self) -> None:
        self._tokens = self._in_order = 0
        self._has_letter = False

    def add(self, tokens: list[str]) -> None:
        matches = [match for token in tokens if (match := _POSITION.fullmatch(token))]
        numbers = [int(match["position"]) for match in matches]
        self._tokens += len(numbers)
        self._in_order += sum(number in (0, before + 1) for before, number in pairwise([-1, *numbers]))
        self._has_letter |= any(match["token"].isalpha() for match in matches)

    def are_plausible(self) -> bool:
        return self._has_letter and self._tokens > 1 and self._in_order >= self._tokens * 0.9


def _tokens(record: Record) -> list[str]:
    return [record.text[start:end] for start, end in record.words or ()]


def _unmarked(record: Record, mark: regex.Pattern[str], notes: Notes) -> Record:
    notes.warn(f"{record.source}: every token has {_NAMES[mark]}, which was removed.")
    tokens = [match["token"] for token in _tokens(record) if (match := mark.fullmatch(token))]
    starts, ends = ([word[side] for word in record.words or ()] for side in (0, 1))
    spans = [(bisect_right(ends, e.start), bisect_left(starts, e.end), e.label) for e in record.entities]
    unmarked = record_from_word_spans(tokens, spans, source=record.source, place=record.place, notes=notes)
    return replace(unmarked, meta=record.meta)
