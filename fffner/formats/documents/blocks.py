"""Lays out the paragraphs and tables of Word and HTML as plain text."""

import re
from collections.abc import Callable
from dataclasses import dataclass

_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_NUMBERS = re.compile(r"[0-9][0-9,]*")
_SEPARATORS = ("", " ", "\n", "\n\n")


def raised(text: str) -> str:
    """Superscript numbers in Unicode's raised digits, so that a footnote's mark does not become part of a name."""
    return text.translate(_RAISED) if _NUMBERS.fullmatch(text.strip()) else text


@dataclass
class _Table:
    """The number of characters that had been written when the table began, and when its current row did."""

    start: int
    row_start: int
    cells: int = 0


class Blocks:
    """Collects text with a blank line between paragraphs, a line feed between rows and a tab between cells.

    A separator waits until text follows it, so that empty elements leave nothing behind.
    """

    def __init__(self, check_characters: Callable[[int], None]) -> None:
        self._check_characters = check_characters
        self._parts: list[str] = []
        self._size = self._tabs = 0
        self._separator = ""
        self._tables: list[_Table] = []
        self._is_at_cell_start = False

    @property
    def text(self) -> str:
        return "".join(self._parts)

    def write(self, text: str) -> None:
        """White space at the edges counts only between two texts of one line."""
        if text[:1].isspace():
            self.separate(" ")
        if words := text.strip():
            self._parts.append((self._separator if self._size else "") + "\t" * self._tabs + words)
            self._size += len(self._parts[-1])
            self._check_characters(self._size)
            self._separator, self._tabs, self._is_at_cell_start = " " * text[-1].isspace(), 0, False

    def separate(self, separator: str) -> None:
        """Ask for a space, a line feed or a blank line before the next text. The widest of them wins."""
        if not self._is_at_cell_start and (separator != " " or not self._tabs):
            self._separator, self._tabs = max(self._separator, separator, key=_SEPARATORS.index), 0

    def end_line(self) -> None:
        """Two in a row make a blank line."""
        self.separate("\n\n" if self._separator == "\n" else "\n")

    def tab(self) -> None:
        self._separator, self._tabs = self._separator.strip(" "), self._tabs + 1

    def start_table(self) -> None:
        self.separate("\n\n")
        self._tables.append(_Table(self._size, self._size))

    def start_row(self) -> None:
        if not self._tables:
            self.start_table()
        table = self._tables[-1]
        if self._size > table.start:
            self._separator, self._tabs = "\n", 0
        table.row_start, table.cells = self._size, 0

    def start_cell(self) -> None:
        if not self._tables:
            self.start_table()
        table = self._tables[-1]
        if table.cells:
            self._separator = "" if self._size > table.row_start else self._separator
            self._tabs += 1
        table.cells += 1
        self._is_at_cell_start = True

    def end_table(self) -> None:
        if self._tables and self._size > self._tables.pop().start:
            self._is_at_cell_start = False
        self.separate("\n\n")
