"""Keeps text from running as a formula when a spreadsheet opens a CSV file."""

import re

# A formula behind apostrophes gets one more too, so that `unguard_cell` can always remove exactly one.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")


def guard_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguard_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
