"""fffner's own Parquet files. Each names its kind and schema version in its metadata."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fffner.errors import InputError
from fffner.records import Entity, Record
from fffner.storage.files import atomic_file

SCHEMA_VERSION = 1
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
        ]
    ),
    # One epoch's training examples, in order. `start` and `end` count words of the sentence; a null label is no entity.
    "examples": pa.schema([("step", pa.int32()), ("sentence", pa.int32()), *_RANGE, ("label", pa.string())]),
}


def write_rows(path: Path, kind: str, rows: Iterable[dict[str, Any]]) -> None:
    """Stream rows to a Parquet file, atomically."""
    schema = SCHEMAS[kind].with_metadata({KIND_KEY: kind, VERSION_KEY: str(SCHEMA_VERSION)})
    remaining = iter(rows)
    with atomic_file(path) as temporary, pq.ParquetWriter(temporary, schema, compression="zstd") as writer:
        while group := list(islice(remaining, _ROWS_PER_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema))


def read_rows(path: Path, kind: str, content: bytes | None = None) -> Iterator[dict[str, Any]]:
    """Stream the rows of a file that `write_rows` made. `content` holds its bytes, if they have been read already."""
    try:
        with pq.ParquetFile(path if content is None else pa.BufferReader(content)) as file:
            metadata = file.schema_arrow.metadata or {}
            version = metadata.get(VERSION_KEY, b"")
            if metadata.get(KIND_KEY) != kind.encode() or not version.isdigit():
                raise InputError(f"{path} is not one of fffner's tables of {kind}.")
            if int(version) > SCHEMA_VERSION:
                raise InputError(
                    f"{path} has schema version {int(version)}, and this fffner reads up to {SCHEMA_VERSION}. "
                    "Upgrade fffner."
                )
            if file.schema_arrow.names != SCHEMAS[kind].names:
                raise InputError(f"{path} is damaged: expected the columns {', '.join(SCHEMAS[kind].names)}.")
            for batch in file.iter_batches(_ROWS_PER_GROUP):
                yield from batch.to_pylist()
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
        }
        for record in records
    )
    write_rows(path, "records", rows)


def read_records(path: Path, content: bytes | None = None) -> Iterator[Record]:
    """Stream records back, with the source and place that they were first read from."""
    for row in read_rows(path, "records", content):
        words = None if row["words"] is None else tuple((word["start"], word["end"]) for word in row["words"])
        entities = tuple(Entity(**entity) for entity in row["entities"])
        yield Record(row["text"], entities, words, row["source"], row["place"])
