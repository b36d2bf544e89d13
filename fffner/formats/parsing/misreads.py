"""Warns where a file's entities suggest that it follows a convention that no reader knows."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

import regex

from fffner.formats.options import Notes, show
from fffner.formats.parsing.tags import CHUNK_TYPES
from fffner.records import Record
from fffner.text.words import UNSPACED

_MOST_TYPES = 1000
_UNIVERSAL_TAGS = "ADJ ADP ADV AUX CCONJ CONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB"
_PENN_TAGS = "CC CD DT IN JJ JJR JJS MD NN NNP NNPS NNS POS PRP PRP$ RB TO VB VBD VBG VBN VBP VBZ WDT WP WRB . ,"
_PARTS_OF_SPEECH = frozenset(f"{_UNIVERSAL_TAGS} {_PENN_TAGS}".split())
_CLEAR_POSITION = re.compile(r"[BIO]|(?i:begin|inside|outside)|\W*[BI][\W_][A-Z]{2}.*|.*[A-Z]{2}[^\w ][BI]")
_POSITION_AND_TYPE = [
    re.compile(r"(?i)(?P<position>begin|inside|end|[BIESLUM])[\W_]?(?P<type>\w.+)"),
    re.compile(r"(?i)(?P<type>.+?\w)[\W_]?(?P<position>begin|inside|end|[BIESLUM])"),
]
# Korean, Arabic and Hebrew join particles to a name, so a right span may end or start inside a word there.
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}\p{{Hangul}}\p{{Arabic}}\p{{Hebrew}}]]"
_INSIDE_WORD = regex.compile(rf"{_LETTER}{{2}}|\d\d", regex.V1)


def watched_for_misreads(records: Iterable[Record], source: str, notes: Notes) -> Iterator[Record]:
    """Pass the records on. After the last one, warn of each sign that the file was misread."""
    types: Counter[str] = Counter()
    spans = cutting = 0
    example = ""
    for record in records:
        spans += len(record.entities)
        for entity in record.entities:
            if len(types) < _MOST_TYPES and len(entity.label) < 100:
                types[entity.label] += 1
            if any(edge and _INSIDE_WORD.match(record.text, edge - 1) for edge in (entity.start, entity.end)):
                cutting, example = cutting + 1, example or f"{show(entity.text)} at {record.place}"
        yield record
    if positions := _like_positions(types):
        notes.warn(
            f"{source}: the types {_listed(positions)} look like positions in an entity, so each entity may have been "
            "read in pieces. Write tags as B-PER and I-PER, and give a span the type alone."
        )
    for kind, names in (("syntactic chunks", CHUNK_TYPES), ("parts of speech", _PARTS_OF_SPEECH)):
        alike = [name for name in types if name.upper() in names]
        if len(alike) > 1 and sum(types[name] for name in alike) * 2 > types.total():
            notes.warn(
                f"{source}: the types {_listed(alike)} look like {kind}, not entities. "
                "Check that the file has a column or key of entity tags."
            )
    if cutting > 1 and cutting * 2 > spans:
        notes.warn(
            f"{source}: {cutting:,} of {spans:,} spans cut words, such as {example}. Their offsets may count tokens "
            "or bytes, start at 1 or include their end; fffner expects characters from 0, without the end."
        )


def _like_positions(types: Collection[str]) -> list[str]:
    """The types that are a position, or a pair that differs only by one, such as B.PER and I.PER."""
    found = {name for name in types if _CLEAR_POSITION.fullmatch(name)}
    if len(found) * 2 < len(types):  # B_CELL among other types is one itself
        found.clear()
    for pattern in _POSITION_AND_TYPE:
        by_type: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for match in filter(None, map(pattern.fullmatch, types)):
            by_type[match["type"]][match["position"][0].upper()] = match[0]
        found.update(name for names in by_type.values() if {"B", "I"} <= names.keys() for name in names.values())
    return [name for name in types if name in found]


def _listed(names: list[str]) -> str:
    return ", ".join(map(show, names[:4])) + (" and others" if len(names) > 4 else "")
