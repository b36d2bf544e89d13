"""Every version of the Parquet schema of records opens whole."""

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tiny import ROOT

from fffner import Entity, InputError, Record
from fffner.formats import read
from fffner.pipeline.expectations import read_frame
from fffner.storage.tables import KIND_KEY, SCHEMAS, VERSION_KEY, read_records, write_records

VERSION_1 = ROOT / "tests/fixtures/model-format-1/annotations.parquet"
VERSION_2 = ROOT / "tests/fixtures/records-schema-2.parquet"
VERSION_3 = ROOT / "tests/fixtures/records-schema-3.parquet"
META = {"id": 2**60 + 1, "day": "2024-05-01", "tags": ["née", None], "author": {"known": True}, "text": 1.5}
RECORDS = [
    Record("🌍 Zoë left", (Entity(2, 5, "PER", "Zoë", 0.5),), None, "mail.csv", "line 2", META),
    Record("to Oslo", (Entity(3, 7, "LOC", "Oslo"),), ((0, 2), (3, 7)), "a.conll", "line 1"),
]
PAGED = [*RECORDS, Record("Ida\n\nOslo", (Entity(5, 9, "LOC", "Oslo", 1.0, 2),), None, "a.pdf", "document")]


def whole(records):
    return [(record.to_dict(), record.source, record.place, record.meta) for record in records]


def test_version_1_opens_whole_and_migrates(tmp_path):
    stored = pq.read_table(VERSION_1)
    assert stored.schema.metadata[VERSION_KEY] == b"1"
    records = list(read_records(VERSION_1))
    assert list(read(VERSION_1)) == records and not any(record.meta for record in (*records, *read(VERSION_1)))
    write_records(tmp_path / "new.parquet", records)
    migrated = pq.read_table(tmp_path / "new.parquet")
    assert migrated.drop_columns("meta").cast(stored.schema).to_pylist() == stored.to_pylist() != []
    assert read_frame(VERSION_1, "records").equals(pl.DataFrame(migrated))


def test_version_2_opens_whole():
    assert whole(read_records(VERSION_2)) == whole(RECORDS)
    assert [(record, record.meta) for record in read(VERSION_2)] == [(record, record.meta) for record in RECORDS]


def test_version_3_opens_whole_and_is_what_is_written(tmp_path):
    assert whole(read_records(VERSION_3)) == whole(PAGED)
    write_records(tmp_path / "new.parquet", PAGED)
    assert pq.read_table(tmp_path / "new.parquet").equals(pq.read_table(VERSION_3), check_metadata=True)


@pytest.mark.parametrize(
    ("version", "meta", "expected"),
    [("4", "{}", "Upgrade fffner"), ("1", "{}", "expected the columns"), ("2", "[1", "row 1 is damaged")],
)
def test_newer_and_damaged_files_are_refused(tmp_path, version, meta, expected):
    schema = SCHEMAS["records"].with_metadata({KIND_KEY: "records", VERSION_KEY: version})
    pq.write_table(pa.Table.from_pylist([{"text": "a", "entities": [], "meta": meta}], schema), tmp_path / "a.parquet")
    with pytest.raises(InputError, match=expected):
        list(read_records(tmp_path / "a.parquet"))
