"""Prediction for a pandas or polars data frame: a row for each entity, with the other columns of its text's row."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fffner.config.base import unknown
from fffner.errors import InputError
from fffner.formats.writers.spans import SPAN_COLUMNS, span_rows
from fffner.formats.writers.tables import Row, free_names
from fffner.model.inputs import is_null
from fffner.records import Record


def predict_frame(predict: Callable[[Iterable[Record]], Iterator[Record]], frame: Any, column: Any) -> Any:
    """A frame of the same library. The other columns keep their types, and a pandas frame keeps its index."""
    is_pandas = _is_frame_of("pandas", frame)
    if not is_pandas and not _is_frame_of("polars", frame):
        raise InputError(f"predict_frame takes a DataFrame of pandas or polars, found {type(frame).__name__}.")
    columns = list(frame.columns)
    if column not in columns:
        raise InputError(f"In the data frame: {unknown('column', str(column), map(str, columns))}")
    if columns.count(column) > 1:
        raise InputError(f"The data frame has several columns named '{column}'. Rename all but one.")
    records = (_record(cell, column, number) for number, cell in enumerate(frame[column], 1))
    rows = [row for number, record in enumerate(predict(records), 1) for row in span_rows(record, number)]
    names = free_names([name for name in columns if name != column], SPAN_COLUMNS)
    places = [number - 1 for number, *_ in rows]
    if is_pandas:
        return _pandas_spans(rows, frame.drop(columns=[column]).rename(columns=names).iloc[places])
    return _polars_spans(rows, frame[places].drop(column).rename(names))


def _is_frame_of(library: str, frame: object) -> bool:
    """Whoever has a frame has imported its library, so this imports none."""
    return library in sys.modules and isinstance(frame, sys.modules[library].DataFrame)


def _record(cell: object, column: object, number: int) -> Record:
    if not isinstance(cell, str) and not is_null(cell):
        raise InputError(f"The column '{column}', row {number}: expected a string, found {type(cell).__name__}.")
    return Record(cell if isinstance(cell, str) else "", source="the data frame", place=f"row {number}")


def _pandas_spans(rows: list[Row], others: Any) -> Any:
    import pandas as pd

    spans = pd.DataFrame(rows, columns=list(SPAN_COLUMNS)).astype(SPAN_COLUMNS)
    return pd.concat([spans, others.reset_index(drop=True)], axis=1).set_axis(others.index)


def _polars_spans(rows: list[Row], others: Any) -> Any:
    import polars as pl

    return pl.DataFrame(rows, schema=SPAN_COLUMNS, orient="row").with_columns(others.get_columns())
