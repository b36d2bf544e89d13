"""Parquet: fffner's own records, Hugging Face datasets, and tables of texts, spans or tokens."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from fffner.errors import InputError
from fffner.formats.parsing.fields import Fields, fields_of, plain_name
from fffner.formats.parsing.objects import records_from_objects
from fffner.formats.parsing.shapes import fill_null_text
from fffner.formats.parsing.source import Match, Source, clear_if, on_disk
from fffner.formats.parsing.tables import check_for_lost_tokens, named_columns, read_token_rows
from fffner.records import Record

_STARTS = (b"PAR1\x15", b"PAR1\x19")
_SAMPLE_ROWS = 256


def recognise(source: Source) -> Match:
    return clear_if(source.start in _STARTS or source.suffix == ".parquet")


def read(source: Source) -> Iterator[Record]:
    if source.start not in _STARTS:
        raise InputError(f"{source.name} cannot be read as Parquet: it does not start as a Parquet file does.")
    from fffner.storage.tables import KIND_KEY, open_parquet, read_records  # pyarrow is slow to import

    with on_disk(source) as path, open_parquet(path, source.name) as (schema, rows):
        metadata = schema.metadata or {}
        names = _class_names(metadata.get(b"huggingface", b"{}"))
        if KIND_KEY in metadata:  # fffner's own columns, such as where a record was first read, are not `meta`
            rows = (record.to_dict() for record in read_records(path))
        sample = list(islice(rows, _SAMPLE_ROWS))
        placed = ((f"row {number}", row) for number, row in enumerate(chain(sample, rows), 1))
        columns = None
        if not any(field.type.num_fields for field in schema):  # no lists or objects
            header, cells = list(dict.fromkeys(schema.names)), [_cells(row) for row in sample]
            check_for_lost_tokens(header, cells, "row 1", source)
            columns = named_columns(header, cells, strict=False, text_column=source.options.text_column)
        if columns and (columns.tag is not None or not source.options.annotated):
            tag_names = None if columns.tag is None else names.get(plain_name(columns.header[columns.tag]))
            yield from read_token_rows(((place, _cells(row)) for place, row in placed), columns, source, tag_names)
        else:
            yield from records_from_objects(((place, _fields(row)) for place, row in placed), source, names)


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
