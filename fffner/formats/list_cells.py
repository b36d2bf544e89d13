"""Lists in the cells of a table, as JSON, Python or NumPy prints them."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

_STRING = r"""'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?"""
# A string, a number or a closing bracket, and the gap after it if the next item follows with no comma.
_ITEM_END = re.compile(rf"""({_STRING}|[\w.]++|[\]}})])(\s++(?=['"\w.\[{{(-]))?""")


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
