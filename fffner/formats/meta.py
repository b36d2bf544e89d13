"""The other columns or keys of a record: what a reader keeps as `Record.meta`."""

import math
from collections.abc import Collection, Iterable, Mapping
from datetime import date, time
from typing import Any

from fffner.formats.decode import without_surrogates
from fffner.formats.fields import Fields


def other_keys(fields: Fields, used: Collection[str]) -> dict[str, Any]:
    """The object without the keys whose plain names are in `used`. What it holds under `meta` moves up a level."""
    taken = {fields.keys_as_written.get(name) for name in used}
    others = {str(key): value for key, value in fields.as_written.items() if key not in taken}
    inner = others.pop("meta") if isinstance(others.get("meta"), dict) else {}
    return merged(json_value(others), json_value(inner)) if others or inner else {}


def merged(outer: Mapping[str, Any], inner: Mapping[str, Any]) -> dict[str, Any]:
    """Both in one. Where they disagree on a key, such as `id`, the outer value is kept as `record.id`."""
    renamed = {f"record.{key}" if inner.get(key, value) != value else key: value for key, value in outer.items()}
    return {**renamed, **inner}


def json_value(value: Any) -> Any:
    """The value in JSON's types. Dates become ISO 8601, bytes hexadecimal, and NaN null."""
    if isinstance(value, str):
        return without_surrogates(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Mapping):
        return {without_surrogates(str(key)): json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.hex()
    return json_value(value.tolist()) if hasattr(value, "tolist") else str(value)


class SharedCells:
    """Finds the cells that all rows of a record agree on, where a record has several rows. Empty cells agree."""

    def __init__(self) -> None:
        self._cells: dict[str, Any] = {}
        self._varying: set[str] = set()

    def add(self, cells: Iterable[tuple[str, Any]]) -> None:
        for name, cell in cells:
            if cell not in ("", None) and self._cells.setdefault(name, cell) != cell:
                self._varying.add(name)

    def take(self) -> dict[str, Any]:
        """Those of the rows added since the last call. A column that has varied once is never shared again."""
        cells, self._cells = self._cells, {}
        return {name: cell for name, cell in cells.items() if name not in self._varying}


def distinct_names(header: Iterable[str]) -> list[str]:
    """A name for each column. One that is missing or repeated gets the column's number: `column_1`, `date_4`."""
    names: dict[str, None] = {}
    for number, name in enumerate(header, 1):
        while not name or name in names:
            name = f"{name or 'column'}_{number}"
        names[name] = None
    return list(names)
