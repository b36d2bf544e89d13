"""Between tag sequences and spans of words."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

from fffner.errors import InputError
from fffner.formats.decode import without_surrogates
from fffner.formats.entities import CharacterSpan, checked_label, entities_from
from fffner.formats.faults import MAX_RECORD_CHARACTERS, MAX_RECORD_TOKENS, show, too_large
from fffner.formats.meta import SharedCells
from fffner.formats.options import Notes
from fffner.records import Record

WordSpan = tuple[int, int, str]
_PREFIXES = frozenset(f"{letter}-" for letter in "BIESLUM")


def is_evident_tag(value: str) -> bool:
    """Whether this is `O` or has a prefix. A bare type is a tag too, but looks like any word."""
    return value == "O" or value[:2] in _PREFIXES


def spans_from_tags(tags: Sequence[str]) -> list[WordSpan]:
    """The word ranges that tags mark, in any of IO, IOB1, BIO, BIOES, BILOU and BMES. A stray `I-` opens one."""
    spans: list[WordSpan] = []
    open_label = None
    for index, tag in enumerate(tags):
        if tag == "O":
            open_label = None
            continue
        prefix, label = (tag[0], tag[2:]) if tag[:2] in _PREFIXES else ("I", tag)
        if prefix in "IMEL" and label == open_label:
            spans[-1] = (spans[-1][0], index + 1, label)
        else:
            spans.append((index, index + 1, label))
        open_label = label if prefix in "BIM" else None
    return spans


def tags_from_spans(spans: Iterable[WordSpan], length: int) -> list[str]:
    """BIO tags for `length` words. The spans must not overlap: see `outermost`."""
    tags = ["O"] * length
    for start, end, label in spans:
        tags[start:end] = [f"B-{label}", *[f"I-{label}"] * (end - start - 1)]
    return tags


def outermost(spans: Iterable[WordSpan]) -> list[WordSpan]:
    """Sorted spans that do not overlap. Of two that do, the longer stays, and of equals the earlier."""
    kept: list[WordSpan] = []
    taken: set[int] = set()
    for span in sorted(spans, key=lambda span: (span[0] - span[1], span[0])):
        positions = range(span[0], span[1])
        if taken.isdisjoint(positions):
            taken.update(positions)
            kept.append(span)
    return sorted(kept)


def tag_name(value: object, names: Sequence[str] | None, where: str) -> str:
    """A checked tag from what a file holds: a name, or an integer that `names` explains."""
    if value == "O":
        return "O"
    if isinstance(value, bool) or not isinstance(value, str | int) or not (tag := str(value).strip()):
        raise InputError(f"{where}: a token has no tag (found {show(value)}). Write O for a token in no entity.")
    if tag.removeprefix("-").isdecimal():
        if not names:
            raise InputError(
                f"{where}: the tag {show(value)} is an integer, and nothing says which name it stands for. "
                "Give the names in order, as in --tag-names O,B-PER,I-PER (tag_names in Python and in params.yaml)."
            )
        if len(tag) > 9 or not 0 <= int(tag) < len(names):
            raise InputError(f"{where}: the tag {show(value)} has no name; the names cover 0 to {len(names) - 1}.")
        tag = names[int(tag)].strip()
    checked_label(tag[2:] if tag[:2] in _PREFIXES else tag, where)
    return tag


def record_from_tokens(
    tokens: Sequence[str], tags: Sequence[str], *, source: str = "", place: str = "", notes: Notes | None = None
) -> Record:
    """A record whose text is the tokens joined by single spaces. Blank tokens are not words."""
    if len(tokens) != len(tags):
        raise InputError(f"{Record('', source=source, place=place).where}: {len(tokens)} tokens but {len(tags)} tags.")
    return record_from_word_spans(tokens, spans_from_tags(tags), source=source, place=place, notes=notes or Notes())


def record_from_word_spans(
    tokens: Sequence[str], spans: Iterable[WordSpan], *, source: str, place: str, notes: Notes
) -> Record:
    """As `record_from_tokens`, from token ranges, which may overlap."""
    where = Record("", source=source, place=place).where
    text = without_surrogates(" ".join(tokens))
    if len(tokens) > MAX_RECORD_TOKENS or len(text) > MAX_RECORD_CHARACTERS:
        raise too_large(where)
    starts = list(accumulate((len(token) + 1 for token in tokens), initial=0))
    words = tuple((start, start + len(token)) for start, token in zip(starts, tokens, strict=False) if token.strip())
    placed = (CharacterSpan(starts[start], starts[end] - 1, checked_label(label, where)) for start, end, label in spans)
    return Record(text, entities_from(text, placed, where, notes), words, source, place)


class RecordBuilder:
    """Gathers the tokens of one record from a file that has a token on each line or row."""

    def __init__(self, source: str, notes: Notes) -> None:
        self._source, self._notes = source, notes
        self._place, self._size = "", 0
        self._first_of_style: dict[bool, tuple[str, str]] = {}
        self.cells = SharedCells()
        self.tokens: list[str] = []
        self.tags: list[str] = []

    def add(self, token: str, tag: str, place: str) -> None:
        if not self.tokens:
            self._place, self._size = place, 0
        self.tokens.append(token)
        self.tags.append(tag)
        self._size += len(token) + len(tag)
        if tag != "O" and (prefixed := is_evident_tag(tag)) not in self._first_of_style:
            self._first_of_style[prefixed] = tag, place
            if len(self._first_of_style) == 2:
                bare, at = self._first_of_style[False]
                self._notes.warn(
                    f"{self._source}, {at}: {show(bare)} has no prefix, unlike other tags. Read as a type."
                )
        if len(self.tokens) > MAX_RECORD_TOKENS or self._size > MAX_RECORD_CHARACTERS:
            raise too_large(f"{self._source}, {self._place}")

    def close(self) -> list[Record]:
        """The record so far, if there is one. The next token starts another."""
        if not self.tokens:
            return []
        tokens, tags, self.tokens, self.tags = self.tokens, self.tags, [], []
        record = record_from_tokens(tokens, tags, source=self._source, place=self._place, notes=self._notes)
        return [replace(record, meta=meta) if (meta := self.cells.take()) else record]
