"""The cells of a table: lists written in them, and text that a spreadsheet would run as a formula."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

# A formula behind apostrophes gets one more too, so that `unguard_cell` can always remove exactly one.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")

_STRING = r"""'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?"""
# A string, a number or a closing bracket, and the gap after it if the next item follows with no comma.
_ITEM_END = re.compile(rf"""({_STRING}|[\w.]++|[\]}})])(\s++(?=['"\w.\[{{(-]))?""")


def guard_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguard_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def parse_list(cell: str) -> Any:
    """The list in a cell, or else the cell."""
    written = cell.strip()
    if not (written.startswith("[") and written.endswith("]")):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(written)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # NumPy prints ['a' 'b'], which Python would read as ['ab'].
        return ast.literal_eval(_ITEM_END.sub(lambda match: f"{match[1]}," if match[2] else match[1], written))
    return cell
