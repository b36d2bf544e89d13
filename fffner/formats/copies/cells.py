"""What every kind of copy shares: how each of its texts is to be read."""

import re
from collections.abc import Callable, Collection, Iterable
from enum import Enum, auto
from typing import NamedTuple

from fffner.errors import InputError
from fffner.formats.parsing.fields import plain_name
from fffner.text.common_words import HEADINGS
from fffner.text.repeats import SHORTEST_NUMBER

_NUMBER_OR_DATE = re.compile(r"\s*(?:-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?|\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?)\s*")
_IDENTIFIER = re.compile(r"[a-z_][a-z\d_]*")
_HEADING_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[^\W\d_]")


class Reading(Enum):
    """What looks for names in a text. Repeats of names that were found elsewhere always count."""

    MODEL = auto()
    RULES = auto()
    REPEATS = auto()
    # The text stays as it is, whatever it holds.
    UNCHANGED = auto()


# Gives the text that takes the place of one of the input's.
Edit = Callable[[str, Reading], str]


class Copy(NamedTuple):
    """A file that can be written with other texts in the place of its own.

    Attributes:
        kind: "text", "markdown", "table", "json", "xlsx", "parquet", or "document" for one that comes out as text.
        content: Passes each text through an `Edit`, in order, and gives the new file. It can be called again.
    """

    kind: str
    content: Callable[[Edit], bytes]


def edit_cell(edit: Edit, text: str, is_chosen: bool | None = None) -> str:
    """`is_chosen` says whether the user has named the cell's column. It is None if they have named none."""
    if is_chosen is not None:
        return edit(text, Reading.MODEL if is_chosen else Reading.UNCHANGED)
    if not _NUMBER_OR_DATE.fullmatch(text):
        return edit(text, Reading.MODEL)
    return edit(text, Reading.RULES) if sum(map(str.isdigit, text)) >= SHORTEST_NUMBER else text


def edit_heading(edit: Edit, text: str) -> str:
    """A heading can hold a name, but a model takes many a lone word for one."""
    if not any(map(str.isdigit, text)) and HEADINGS.issuperset(map(str.lower, _HEADING_WORD.findall(text))):
        return text
    return edit(text, Reading.RULES) if _IDENTIFIER.fullmatch(text) else edit_cell(edit, text)


def distinct(heading: str, taken: dict[str, int]) -> str:
    """Two headings can get one placeholder. The later one then gets a number, so that no column is lost."""
    free = heading
    while free in taken:
        taken[heading] += 1
        free = f"{heading} {taken[heading]}"
    taken[free] = 1
    return free


def is_named(heading: str, columns: Collection[str]) -> bool:
    return any(plain_name(heading) == plain_name(column) for column in columns)


def check_columns(columns: Collection[str], headings: Iterable[str], name: str) -> None:
    """A mistyped column would stay unredacted. The message lists no headings, since they can hold names."""
    present = set(map(plain_name, headings))
    if missing := [column for column in columns if plain_name(column) not in present]:
        raise InputError(f"{name} has no column {missing[0]}. Without --text-column, every text column is redacted.")
