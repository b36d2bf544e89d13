"""Reads Python literals, in a file or in a table's cell, as the values of JSON. Nothing is ever run."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

_STRING = r"""'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?"""
# A string, a number or a closing bracket, and the gap after it if the next item follows with no comma.
_ITEM_END = re.compile(rf"""({_STRING}|[\w.]++|[\]}})])(\s++(?=['"\w.\[{{(-]))?""")


def parse_python(code: str, mode: str) -> ast.AST:
    """The syntax tree. Any code that cannot be parsed raises `SyntaxError`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of unknown escapes, as in "C:\data"
            return ast.parse(code, mode=mode)
    except (ValueError, RecursionError, MemoryError):
        raise SyntaxError("it is nested too deeply, or holds a null character") from None


def literal_value(node: Any) -> Any:
    """A literal's value, with lists for its tuples. Anything but a literal raises `ValueError`."""
    try:
        return _with_lists(ast.literal_eval(node))
    except (TypeError, RecursionError, MemoryError) as error:
        raise ValueError(error) from None


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _with_lists(item) for key, item in value.items()}
    if isinstance(value, set):
        value = sorted(value, key=repr)
    return list(map(_with_lists, value)) if isinstance(value, list | tuple) else value


def cell_value(cell: str) -> Any:
    """The list or object in a cell, as JSON, Python or NumPy writes it. Any other cell stays as it is."""
    written = cell.strip()
    if written[:1] + written[-1:] not in ("[]", "{}", "()"):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(written)
    with suppress(ValueError, SyntaxError):
        # NumPy prints ['a' 'b'], which Python would read as ['ab'].
        code = _ITEM_END.sub(lambda match: f"{match[1]}," if match[2] else match[1], written)
        value = literal_value(parse_python(code, "eval"))
        return value if isinstance(value, list | dict) else cell
    return cell
