"""fffner's own Parquet files. Each names its kind and schema version in its metadata."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fffner.errors import InputError
from fffner.records import Entity, Record
from fffner.storage.files import atomic_file

SCHEMA_VERSIONS = {"records": 2, "examples": 1}
KIND_KEY = b"fffner.kind"
VERSION_KEY = b"fffner.schema_version"
_ROWS_PER_GROUP = 1024

_RANGE = [("start", pa.int32()), ("end", pa.int32())]
_ENTITY = pa.struct([*_RANGE, ("label", pa.string()), ("text", pa.string()), ("score", pa.float64())])
SCHEMAS = {
    "records": pa.schema(
        [
            ("text", pa.string()),
            ("entities", pa.list_(_ENTITY)),
            ("words", pa.list_(pa.struct(_RANGE))),
            ("source", pa.string()),
            ("place", pa.string()),
            ("meta", pa.string()),  # a JSON object, since each record can have keys of its own; null if it is empty
        ]
    ),
    # One epoch's training examples, in order. `start` and `end` count words of the sentence; a null label is no entity.
    "examples": pa.schema([("step", pa.int32()), ("sentence", pa.int32()), *_RANGE, ("label", pa.string())]),
}
# The columns that an earlier version of a kind lacks.
_ADDED_SINCE = {("records", 1): ["meta"]}


def write_parquet_rows(path: Path, schema: pa.Schema, rows: Iterable[dict[str, Any]]) -> None:
    """Stream rows to a Parquet file, atomically."""
    remaining = iter(rows)
    with atomic_file(path) as temporary, pq.ParquetWriter(temporary, schema, compression="zstd") as writer:
        while group := list(islice(remaining, _ROWS_PER_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema))


def write_rows(path: Path, kind: str, rows: Iterable[dict[str, Any]]) -> None:
    schema = SCHEMAS[kind].with_metadata({KIND_KEY: kind, VERSION_KEY: str(SCHEMA_VERSIONS[kind])})
    write_parquet_rows(path, schema, rows)


def read_rows(path: Path, kind: str, content: bytes | None = None) -> Iterator[dict[str, Any]]:
    """Stream the rows of a file that `write_rows` made. `content` holds its bytes, if they have been read already.

    A record's `meta` comes as a dict. A column that the file's version lacks is missing from its rows.
    """
    try:
        with pq.ParquetFile(path if content is None else pa.BufferReader(content)) as file:
            _check_schema(file.schema_arrow, kind, path)
            rows = (row for batch in file.iter_batches(_ROWS_PER_GROUP) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                if "meta" in row:
                    row["meta"] = _parse_meta(row["meta"], path, number)
                yield row
    except (OSError, pa.ArrowException, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error


def write_records(path: Path, records: Iterable[Record]) -> None:
    rows = (
        {
            "text": record.text,
            "entities": [entity.to_dict() for entity in record.entities],
            "words": record.words,
            "source": record.source,
            "place": record.place,
            "meta": _meta_json(record.meta) if record.meta else None,
        }
        for record in records
    )
    write_rows(path, "records", rows)


def read_records(path: Path, content: bytes | None = None) -> Iterator[Record]:
    """Stream records back, with the source and place that they were first read from."""
    for row in read_rows(path, "records", content):
        words = None if row["words"] is None else tuple((word["start"], word["end"]) for word in row["words"])
        entities = tuple(Entity(**entity) for entity in row["entities"])
        yield Record(row["text"], entities, words, row["source"], row["place"], row.get("meta", {}))


def _check_schema(schema: pa.Schema, kind: str, path: Path) -> None:
    metadata = schema.metadata or {}
    version, newest = metadata.get(VERSION_KEY, b""), SCHEMA_VERSIONS[kind]
    if metadata.get(KIND_KEY) != kind.encode() or not version.isdigit():
        raise InputError(f"{path} is not one of fffner's tables of {kind}.")
    if int(version) > newest:
        raise InputError(
            f"{path} has schema version {int(version)}, and this fffner reads up to {newest}. Upgrade fffner."
        )
    expected = [name for name in SCHEMAS[kind].names if name not in _ADDED_SINCE.get((kind, int(version)), ())]
    if schema.names != expected:
        raise InputError(f"{path} is damaged: expected the columns {', '.join(expected)}.")


def _meta_json(meta: Mapping[str, Any]) -> bytes:
    """Half of a surrogate pair, which UTF-8 cannot hold, becomes its JSON escape."""
    return json.dumps(dict(meta), ensure_ascii=False).encode(errors="backslashreplace")


def _parse_meta(cell: str | None, path: Path, number: int) -> dict[str, Any]:
    try:
        meta = {} if cell is None else json.loads(cell)
    except (TypeError, ValueError, RecursionError):
        meta = None
    if not isinstance(meta, dict):
        raise InputError(f"{path}, row {number} is damaged: expected a JSON object under 'meta'.")
    return meta
