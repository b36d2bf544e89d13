"""Reads Parquet: fffner's own records, Hugging Face data sets, and tables of texts or tokens."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fffner.errors import InputError
from fffner.formats.fields import Fields, fields_of, plain_name
from fffner.formats.objects import read_objects
from fffner.formats.options import Notes, ReadOptions
from fffner.formats.shapes import fill_null_text
from fffner.formats.token_rows import named_columns, read_token_rows
from fffner.records import Record
from fffner.storage import tables

_BATCH_ROWS = 256


def read_parquet(path: Path, source: str, options: ReadOptions, notes: Notes) -> Iterator[Record]:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            yield from _records(file, path, source, options, notes)
    except (OSError, pa.ArrowException, ValueError, OverflowError) as error:
        raise InputError(f"{source} cannot be read as Parquet: {error}") from error


def _records(file: pq.ParquetFile, path: Path, source: str, options: ReadOptions, notes: Notes) -> Iterator[Record]:
    schema = file.schema_arrow
    metadata = schema.metadata or {}
    names = _class_names(metadata.get(b"huggingface", b"{}"))
    if tables.KIND_KEY in metadata:
        # Where a record was first read is no column of the user's.
        rows = (record.to_dict() for record in tables.read_records(path))
    else:
        rows = (row for batch in file.iter_batches(_BATCH_ROWS, use_threads=False) for row in batch.to_pylist())
    sample = list(islice(rows, _BATCH_ROWS))
    placed = ((f"row {number}", row) for number, row in enumerate(chain(sample, rows), 1))
    if not any(pa.types.is_nested(field.type) for field in schema):
        header = list(dict.fromkeys(schema.names))
        columns = named_columns(header, [_cells(row) for row in sample], strict=False, text_column=options.text_column)
        if columns and (columns.tag is not None or not options.annotated):
            tag_names = None if columns.tag is None else names.get(plain_name(columns.header[columns.tag]))
            cells = ((place, _cells(row)) for place, row in placed)
            return read_token_rows(cells, columns, source, options.tag_names or tag_names, notes)
    return read_objects(((place, _fields(row)) for place, row in placed), source, options, notes, names)


def _fields(row: dict[str, Any]) -> Fields:
    fill_null_text(fields := fields_of(row))
    return fields


def _cells(row: dict[str, Any]) -> list[str]:
    return ["" if value is None else str(value) for value in row.values()]


def _class_names(metadata: bytes) -> dict[str, list[str]]:
    """The names of each ClassLabel column. Without them, integer tags get the error that asks for `--tag-names`."""
    try:
        features = dict(json.loads(metadata)["info"]["features"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return {}
    found = {}
    for column, feature in features.items():
        if isinstance(feature, list) and feature:
            feature = feature[0]
        if isinstance(feature, dict):
            feature = feature.get("feature", feature)
        if isinstance(feature, dict) and isinstance(feature.get("names"), list):
            found[plain_name(str(column))] = [str(name) for name in feature["names"]]
    return found
