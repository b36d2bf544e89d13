"""What counts as a duplicate, for every check of data."""

from collections.abc import Iterable


def find_repeats(texts: Iterable[str | None]) -> dict[int, int]:
    """The index of each text that equals an earlier one, and the index of the first. Blank texts do not count."""
    first_at: dict[str, int] = {}
    repeats = {}
    for index, text in enumerate(texts):
        if text and not text.isspace() and (first := first_at.setdefault(text, index)) != index:
            repeats[index] = first
    return repeats
