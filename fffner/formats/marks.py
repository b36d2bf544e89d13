"""Removes a mark that every token of a file carries: WikiANN's language code, or Weibo's position in the word."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

import regex

from fffner.formats.options import Notes
from fffner.formats.spool import Spool
from fffner.formats.tags import record_from_word_spans
from fffner.records import Record

_LANGUAGE = regex.compile(r"(?:[a-z]{2,3}(?:-[a-z]+)*|simple):(?P<token>.*)")
_POSITION = regex.compile(r"(?P<token>\ufffd+|\X)(?P<position>[0-9]{1,2})")
_NAMES = {_LANGUAGE: "a language code before it", _POSITION: "its position in its word after it"}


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
