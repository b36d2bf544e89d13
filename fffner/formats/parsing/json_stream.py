"""Streams the values of a JSON file: one a line, one after another, or the items of an array."""

import json
import re
from collections.abc import Iterator
from typing import Any

from fffner.errors import InputError
from fffner.formats.options import MAX_JSON_DEPTH, MAX_RECORD_CHARACTERS, show, too_large
from fffner.formats.parsing.decode import TextFile

_SPACE = re.compile(r"[ \t\r\n\ufeff\x1a]*")
_STARTS_WITH_STRING = re.compile(r'\[\s*"')
_LONGEST_LITERAL = 12  # a syntax error this near the buffer's end may vanish once more is read


def json_values(file: TextFile) -> Iterator[tuple[str, Any]]:
    """Each top-level value with its line, or each item of a top-level array with its number."""
    scanner, count = _Scanner(file), 0
    while scanner.peek():
        if not scanner.opens_records():
            place = f"line {scanner.line}"
            yield place, scanner.value(place)
            continue
        scanner.advance(1)
        while scanner.peek() != "]":
            count += 1
            yield f"record {count}", scanner.value(f"record {count}")
            if (after := scanner.peek()) == ",":
                scanner.advance(1)
            elif after != "]":
                found = show(after) if after else "the end of the file"
                raise InputError(
                    f"{file.name}, record {count}: not valid JSON: "
                    f"expected ',' or ']' after it, found {found} on line {scanner.line}."
                )
        scanner.advance(1)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for key, value in pairs:
            if fields[key] != value:
                raise ValueError(f"the key {show(key)} occurs twice")
    return fields


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_JSON_DEPTH):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for group in children for child in group if isinstance(child, list | dict)]
        if not level:
            return False
    return True


class _Scanner:
    """A window on the file that grows to hold one value."""

    def __init__(self, file: TextFile) -> None:
        self._name, self._chunks = file.name, file.chunks()
        self._decoder = json.JSONDecoder(object_pairs_hook=_unique_keys)
        self._buffer, self._position = "", 0
        self.line = 1

    def advance(self, count: int) -> None:
        self.line += self._buffer.count("\n", self._position, self._position + count)
        self._position += count

    def peek(self) -> str:
        """Skip white space and give the next character, or nothing at the end."""
        while True:
            if space := _SPACE.match(self._buffer, self._position):
                self.advance(len(space[0]))
            if self._position < len(self._buffer) or not self._grow():
                return self._buffer[self._position : self._position + 1]

    def opens_records(self) -> bool:
        """Whether an array of records starts here, and not a single pair of a text and its entities."""
        if self.peek() != "[":
            return False
        if len(self._buffer) - self._position < 1024:
            self._grow()
        return not _STARTS_WITH_STRING.match(self._buffer, self._position)

    def value(self, place: str) -> Any:
        where = f"{self._name}, {place}"
        too_deep = f"{where}: the JSON is nested deeper than the limit of {MAX_JSON_DEPTH} levels."
        while True:
            try:
                value, end = self._decoder.raw_decode(self._buffer, self._position)
                break
            except RecursionError:
                raise InputError(too_deep) from None
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or error.pos + _LONGEST_LITERAL > len(self._buffer)
                if cut_short and len(self._buffer) - self._position > MAX_RECORD_CHARACTERS:
                    raise too_large(where) from None
                if not (cut_short and self._grow()):
                    raise InputError(f"{where}: not valid JSON: {self._describe(error)}") from None
            except ValueError as error:
                raise InputError(f"{where}: not valid JSON: {str(error).partition(';')[0]}.") from None
        if end - self._position > MAX_RECORD_CHARACTERS:
            raise too_large(where)
        if isinstance(value, list | dict) and _too_deep(value):
            raise InputError(too_deep)
        self.advance(end - self._position)
        return value

    def _describe(self, error: json.JSONDecodeError) -> str:
        rest = self._buffer[error.pos : error.pos + 30]
        if error.msg.startswith("Unterminated") or not rest.strip():
            last = self.line + self._buffer.rstrip().count("\n", self._position)
            return f"the file ends in the middle of this record, on line {last}."
        if rest.startswith(("//", "/*", "#")):
            return f"JSON allows no comments, found {show(rest)}."
        if rest[0] in "]}" and self._buffer[self._position : error.pos].rstrip().endswith(","):
            return f"JSON allows no comma before {show(rest)}."
        line = self.line + self._buffer.count("\n", self._position, error.pos)
        fault = error.msg.removesuffix(" at")
        return f"{fault[0].lower()}{fault[1:]} at {show(rest)}" + (f" on line {line}." if line > self.line else ".")

    def _grow(self) -> bool:
        """At least double what is left of the buffer, so that a long value is parsed only a few times."""
        rest = self._buffer[self._position :]
        added, size = [], 0
        for chunk in self._chunks:
            added.append(chunk)
            size += len(chunk)
            if size > len(rest) or size + len(rest) > MAX_RECORD_CHARACTERS:
                break
        if size:
            self._buffer, self._position = "".join([rest, *added]), 0
        return size > 0
