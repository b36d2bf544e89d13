"""Gathers tokens into sentences, and sentences into documents, for formats that give one token at a time."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice, pairwise
from unicodedata import normalize

import regex

from fffner.errors import InputError
from fffner.formats.options import (
    MAX_RECORD_CHARACTERS,
    MAX_RECORD_TOKENS,
    MOST_LISTED,
    Context,
    FileError,
    Notes,
    raise_faults,
    too_large,
)
from fffner.formats.parsing.fields import SharedCells
from fffner.formats.parsing.source import Spool
from fffner.formats.parsing.span_items import Span
from fffner.formats.parsing.spans import entities_from
from fffner.formats.parsing.tags import record_from_word_spans, spans_from_tags
from fffner.records import Places, Record
from fffner.storage.hashes import hash_value
from fffner.text.identity import document_id
from fffner.text.words import UNSPACED

# A comment such as "# text = Ada sang."
COMMENT_FIELD = regex.compile(r"# ?([\w.]+) = ?(.*)")
_UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}]")
_NEW_DOCUMENT = re.compile(r"(?i)# ?(?:newdoc|(?:newdoc|doc|document)[ _]?id ?=(.*))")
# A longer run of sentences is a whole corpus, such as one of several exports that were joined.
_MOST_SENTENCES = 5000
# Marks that some datasets put on every token, as in "en:Oslo" and "白0".
_LANGUAGE = regex.compile(r"(?:[a-z]{2,3}(?:-[a-z]+)*|simple):(?P<token>.*)")
_POSITION = regex.compile(r"(?P<token>\ufffd+|\X)(?P<position>[0-9]{1,2})")
_NAMES = {_LANGUAGE: "a language code before it", _POSITION: "its position in its word after it"}


class RecordBuilder:
    """Gathers the tokens of one record.

    Attributes:
        cells: The other cells of its rows. Those that they share become its `meta`.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._size = context, 0
        self._tags: list[Sequence[str]] = []
        self._lines: list[str] = []
        self._faults: list[str] = []
        self.tokens: list[str] = []
        self.cells = SharedCells()

    def add(self, token: str, tags: Sequence[str], place: str) -> None:
        """`tags` has the token's tag in the standard spelling, and then one for each level of nested entities."""
        self.tokens.append(token)
        self._tags.append(tags)
        self._lines.append(place)
        self._size += len(token) + len(tags[0])
        if len(self.tokens) > MAX_RECORD_TOKENS or self._size > MAX_RECORD_CHARACTERS:
            raise too_large(self._context.where(self._lines[0]))

    def add_fault(self, error: InputError, place: str) -> None:
        """Add a line that cannot be read. That makes the whole record bad, since it would lack a token or an entity."""
        if isinstance(error, FileError):
            raise error
        if len(self._faults) <= MOST_LISTED:
            self._faults.append(str(error))
        self.add("", ["O"], place)

    def close(self) -> list[Record]:
        """The record so far, if there is a good one. The next token starts another."""
        if not self.tokens:
            return []
        tokens, tags, lines, faults, meta = self.tokens, self._tags, self._lines, self._faults, self.cells.take()
        self.tokens, self._tags, self._lines, self._faults, self._size = [], [], [], [], 0
        name, notes = self._context.name, self._context.notes
        with self._context.one_record():
            raise_faults(faults)
            labels: dict[tuple[int, int], str] = {}
            for level in zip(*tags, strict=True):
                for start, end, label in spans_from_tags(level):
                    if labels.setdefault((start, end), label) != label:
                        notes.dropped["nested entities that cover the same words as the one around them"] += 1
            spans = [(*edges, labels[edges]) for edges in reversed(labels)]  # at one start, the later column first
            record = record_from_word_spans(tokens, spans, source=name, place=lines[0], notes=notes, lines=lines)
            return [replace(record, meta=meta) if meta else record]
        return []


def same_id(one: str, other: str) -> bool:
    """Whether two cells hold the same sentence id. An input method may have typed some digits in full width."""
    return one == other or normalize("NFKC", one) == normalize("NFKC", other)


def as_written(record: Record, raw_text: str, notes: Notes) -> Record:
    """In a script without spaces, use the `# text` line as the text, because prediction will see unspaced text."""
    if not _UNSPACED_CHARACTER.search(raw_text) or len(_UNSPACED_CHARACTER.findall(raw_text)) * 5 < len(raw_text):
        return record
    joined = [index for index, character in enumerate(record.text) if not character.isspace()]
    raw = [index for index, character in enumerate(raw_text) if not character.isspace()]
    if [record.text[index] for index in joined] != [raw_text[index] for index in raw]:
        notes.warn(f"{record.where}: the tokens do not spell the '# text' line, so they were joined by spaces.")
        return record
    moved = dict(zip(joined, raw, strict=True))
    spans = [Span(moved[entity.start], moved[entity.end - 1] + 1, entity.label) for entity in record.entities]
    entities, places = entities_from(raw_text, spans, record.where, notes), record.places or Places()
    lines = {moved[start]: line for start, line in zip(places.starts, places.parts, strict=True) if start in moved}
    return replace(record, text=raw_text, entities=entities, words=None, places=Places([*lines], [*lines.values()]))


@dataclass(eq=False)
class DocumentStart:
    """A reader yields this between records. `name` is the document's id, if the file gives one."""

    name: str = ""


def starts_in(comment: str) -> list[DocumentStart]:
    """The start that a comment such as `# newdoc` or `# newdoc id = 7` marks, if any."""
    match = _NEW_DOCUMENT.fullmatch(comment.strip())
    return [DocumentStart((match[1] or "").strip())] if match else []


def with_document_ids(items: Iterable[Record | DocumentStart]) -> Iterator[Record]:
    """Set `meta["document"]` in the records of one file.

    A file's only document gets no id unless it has a name, because some tools put one mark above a whole corpus.
    """
    first: list[Record] = []
    for number, (start, run) in enumerate(groupby(_with_starts(items), lambda pair: pair[0])):
        yield from as_document(first)
        first, records = [], (record for _, record in run)
        if start.name:
            yield from (_in_document(record, start.name) for record in records)
        elif number:
            yield from as_document(records)
        elif len(first := list(islice(records, _MOST_SENTENCES + 1))) > _MOST_SENTENCES:
            yield from chain(first, records)
            first = []
    yield from first


def as_document(records: Iterable[Record]) -> Iterator[Record]:
    """Give the records one id. It is a hash of their text, so it survives moving or relabelling the file."""
    rest = iter(records)
    held = list(islice(rest, _MOST_SENTENCES + 1))
    if len(held) > _MOST_SENTENCES:
        return chain(held, rest)
    name = f"doc-{hash_value([record.text for record in held])[:12]}"
    return (_in_document(record, name) for record in held)


def _with_starts(items: Iterable[Record | DocumentStart]) -> Iterator[tuple[DocumentStart, Record]]:
    start = DocumentStart()
    for item in items:
        if isinstance(item, DocumentStart):
            start = item
        else:
            yield start, item


def _in_document(record: Record, name: str) -> Record:
    return record if document_id(record) else replace(record, meta={**record.meta, "document": name})


def without_marks(records: Iterator[Record], notes: Notes) -> Iterator[Record]:
    """Remove a language code or a position from the tokens, if every token of the file has one.

    The records are held back until a token has no mark or the file ends.
    """
    marks = list(_NAMES)
    with Spool() as waiting:
        for record in records:
            waiting.append(record)
            marks = [mark for mark in marks if record.words is not None and all(map(mark.fullmatch, _tokens(record)))]
            if not marks:
                break
        if marks and marks[0] is _POSITION and not _are_positions(waiting):
            marks = []
        for record in chain(waiting, records):
            yield _unmarked(record, marks[0], notes) if marks else record


def _are_positions(records: Iterable[Record]) -> bool:
    """Whether the tokens' last digits count upwards as positions do, unlike those of 10, 25 or A4."""
    total = in_order = 0
    has_letter = False
    for record in records:
        matches = [match for token in _tokens(record) if (match := _POSITION.fullmatch(token))]
        numbers = [int(match["position"]) for match in matches]
        total += len(numbers)
        in_order += sum(number in (0, before + 1) for before, number in pairwise([-1, *numbers]))
        has_letter |= any(match["token"].isalpha() for match in matches)
    return has_letter and total > 1 and in_order >= total * 0.9


def _tokens(record: Record) -> list[str]:
    return [record.text[start:end] for start, end in record.words or ()]


def _unmarked(record: Record, mark: regex.Pattern[str], notes: Notes) -> Record:
    notes.warn(f"{record.source}: every token has {_NAMES[mark]}, which was removed.")
    tokens = [match["token"] for token in _tokens(record) if (match := mark.fullmatch(token))]
    starts, ends = ([word[side] for word in record.words or ()] for side in (0, 1))
    spans = [(bisect_right(ends, e.start), bisect_left(starts, e.end), e.label) for e in record.entities]
    lines = [record.places.of(*word) for word in record.words or ()] if record.places else []
    unmarked = record_from_word_spans(tokens, spans, source=record.source, place=record.place, notes=notes, lines=lines)
    return replace(unmarked, meta=record.meta)
