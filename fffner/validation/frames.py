"""fffner's Parquet tables as polars frames."""

from pathlib import Path

import polars as pl
import pyarrow as pa

from fffner.errors import InputError
from fffner.storage.tables import SCHEMAS, read_rows


def read_frame(path: Path, kind: str) -> pl.DataFrame:
    next(read_rows(path, kind), None)  # Checks the file's kind, version and columns.
    schema = pl.DataFrame(pa.Table.from_pylist([], SCHEMAS[kind])).schema
    try:
        return pl.read_parquet(path, glob=False, schema=schema, missing_columns="insert")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is damaged: {error}") from error
