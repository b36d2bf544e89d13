"""The JSON Lines that a sequence-labelling project of doccano imports."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import pairwise

from fffner.formats.options import Notes
from fffner.formats.writers.json_text import json_line
from fffner.records import Record

_TWO_UTF16_UNITS = re.compile("[\U00010000-\U0010ffff]")


def doccano_lines(records: Iterable[Record], notes: Notes) -> Iterator[str]:
    for record in records:
        if not record.text:
            notes.dropped["records with an empty text, which doccano refuses"] += 1
            continue
        if any(following.start < entity.end for entity, following in pairwise(record.entities)):
            notes.warn('Some entities overlap. doccano keeps them only in a project with "Allow overlapping spans".')
        # doccano loads the lines as a data frame, where a key that only some of them have becomes NaN in the others.
        yield json_line({"text": record.text, "label": _spans(record), "meta": record.meta}) + "\n"


def _spans(record: Record) -> list[tuple[int, int, str]]:
    """doccano's editor counts UTF-16 units, so each emoji before an offset adds one to it."""
    wide = [match.start() for match in _TWO_UTF16_UNITS.finditer(record.text)]
    return [
        (entity.start + bisect_left(wide, entity.start), entity.end + bisect_left(wide, entity.end), entity.label)
        for entity in record.entities
    ]
