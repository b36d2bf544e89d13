"""A copy of a Parquet file, with the same types of columns."""

from collections.abc import Collection, Iterator
from io import BytesIO
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fffner.errors import InputError
from fffner.formats.copies.cells import Copy, Edit, Reading, check_columns, distinct, edit_cell, edit_heading, is_named
from fffner.formats.parsing.source import Source, on_disk
from fffner.storage.tables import KIND_KEY, VERSION_KEY, open_parquet
from fffner.text.common_words import HEADINGS

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())
# What readers need in order to restore an index or class names. Any other metadata is left out.
_KEPT_METADATA = (b"pandas", b"huggingface", KIND_KEY, VERSION_KEY)


def parquet_copy(source: Source, columns: Collection[str]) -> Copy:
    with on_disk(source) as path, open_parquet(path, source.name):
        table = pq.ParquetFile(path).read(use_threads=False)
    check_columns(columns, table.column_names, source.name)

    def content(edit: Edit) -> bytes:
        arrays, fields, taken = [], [], dict[str, int]()
        for number, (field, array) in enumerate(zip(table.schema, table.columns, strict=True), 1):
            name = distinct(edit_heading(edit, field.name), taken)
            inner = list(_inner_fields(field))
            if any(edit(part.name, Reading.REPEATS) != part.name for part in inner if part.name not in HEADINGS):
                raise InputError(f"{source.name}, column {number}: a field inside it is called by a name. Rename it.")
            if any(_holds_text(part.type) for part in (field, *inner)):
                is_chosen = is_named(field.name, columns) if columns else None
                array = pa.array([_edited(value, edit, is_chosen, source) for value in array.to_pylist()], field.type)
            elif pa.types.is_integer(field.type):  # it cannot hold a placeholder, so a number that goes becomes null
                array = _without_numbers(array, edit, is_named(field.name, columns) if columns else None)
            arrays.append(array)
            fields.append(pa.field(name, field.type, field.nullable or array.null_count > 0))
        schema = pa.schema(fields, _harmless(table.schema.metadata or {}, edit))
        pq.write_table(pa.table(arrays, schema=schema), output := BytesIO(), compression="zstd")
        return output.getvalue()

    return Copy("parquet", content)


def _inner_fields(field: pa.Field) -> Iterator[pa.Field]:
    for index in range(field.type.num_fields):
        yield field.type.field(index)
        yield from _inner_fields(field.type.field(index))


def _holds_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _holds_text(kind.value_type)
    return getattr(kind, "storage_type", kind) in _TEXT_TYPES


def _edited(value: Any, edit: Edit, is_chosen: bool | None, source: Source) -> Any:
    if isinstance(value, str):
        return edit_cell(edit, value, is_chosen)
    if isinstance(value, bytes) and is_chosen is not False:
        try:
            return edit_cell(edit, value.decode(), is_chosen).encode()
        except UnicodeDecodeError:
            source.notes.warn(f"{source.name} has binary values, such as pictures. They are overwritten with zeros.")
            return bytes(len(value))
    if isinstance(value, dict):
        return {key: _edited(item, edit, is_chosen, source) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_edited(item, edit, is_chosen, source) for item in value)
    return value


def _without_numbers(array: pa.ChunkedArray, edit: Edit, is_chosen: bool | None) -> pa.Array:
    numbers = array.to_pylist()
    stays = (number is not None and edit_cell(edit, str(number), is_chosen) == str(number) for number in numbers)
    return pa.array([number if kept else None for number, kept in zip(numbers, stays, strict=True)], array.type)


def _harmless(metadata: dict[bytes, bytes], edit: Edit) -> dict[bytes, str]:
    kept = {key: metadata[key].decode(errors="replace") for key in _KEPT_METADATA if key in metadata}
    return {key: text for key, text in kept.items() if edit(text, Reading.REPEATS) == text}
