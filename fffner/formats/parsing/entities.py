"""From character spans as a file gives them to a record's entities."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from fffner.errors import InputError
from fffner.formats.options import Notes, show
from fffner.formats.parsing.decode import without_surrogates
from fffner.records import Entity

_CONTROL = re.compile(r"[\x00-\x1f]")


class CharacterSpan(NamedTuple):
    """A span as read. `quoted` is the text stored with it; `where` is its line, if each span has one."""

    start: int
    end: int
    label: str
    quoted: str | None = None
    score: float | None = None
    where: str | None = None


def checked_label(label: object, where: str) -> str:
    """A type name. Annotation tools write `null` for a span that was selected but never labelled."""
    if not isinstance(label, str) or label.strip() in ("", "null", "undefined"):
        raise InputError(f"{where}: a span has no label (found {show(label)}). Label it or delete it.")
    if _CONTROL.search(label.strip()):
        raise InputError(f"{where}: the label {show(label)} holds a tab, a line end or another control character.")
    return without_surrogates(label.strip())


def entities_from(text: str, spans: Iterable[CharacterSpan], where: str, notes: Notes) -> tuple[Entity, ...]:
    """Trim and sort spans that count code points, and drop exact repeats."""
    found: dict[tuple[int, int], dict[str, Entity]] = {}
    trimmed: dict[tuple[int, int], tuple[int, str]] = {}  # a long span that is repeated is cut out only once
    for span in spans:
        if (span.start, span.end) not in trimmed:
            selected = text[span.start : span.end]
            trimmed[span.start, span.end] = span.start + len(selected) - len(selected.lstrip()), selected.strip()
        start, surface = trimmed[span.start, span.end]
        if not surface:
            notes.dropped["spans that hold only white space"] += 1
            continue
        rivals = found.setdefault((start, start + len(surface)), {})
        if span.label in rivals:
            notes.dropped["exact repeats of a span"] += 1
            continue
        if rivals and span.score is None:
            raise InputError(
                f"{span.where or where}: {show(surface)} has two types, {show(next(iter(rivals)))} and "
                f"{show(span.label)}. Keep one of them."
            )
        rivals[span.label] = Entity(start, start + len(surface), span.label, surface, span.score)
    return tuple(entity for position in sorted(found) for entity in found[position].values())
