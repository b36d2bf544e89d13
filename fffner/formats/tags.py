"""Between tag sequences and spans of words."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from fffner.errors import InputError
from fffner.formats.decode import without_surrogates
from fffner.formats.entities import CharacterSpan, checked_label, entities_from
from fffner.formats.faults import MAX_RECORD_CHARACTERS, MAX_RECORD_TOKENS, too_large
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
