"""Prediction for data frames, and for their empty cells."""

from datetime import date

import pandas as pd
import polars as pl
import pytest

import fffner

COLUMNS = {"id": [7, 8, 9], "body": ["Oslo, Lima", None, "in Lima"], "label": ["a", "b", "c"], "day": [date.min] * 3}
LIBRARIES = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


@pytest.fixture(scope="module")
def model():
    return fffner.train(rules=[{"label": "LOC", "regex": "Oslo|Lima"}])


@LIBRARIES
def test_each_entity_gets_a_row_with_the_other_columns(library, model):
    frame = library.DataFrame(COLUMNS)
    spans = model.predict_frame(frame, "body")
    assert isinstance(spans, library.DataFrame) and list(frame.columns) == list(COLUMNS)
    assert {name: list(spans[name]) for name in spans.columns} == {
        "record": [1, 1, 3],
        "start": [0, 6, 3],
        "end": [4, 10, 7],
        "label": ["LOC"] * 3,
        "text": ["Oslo", "Lima", "Lima"],
        "score": [1.0] * 3,
        "id": [7, 7, 9],
        "meta_label": ["a", "a", "c"],
        "day": [date.min] * 3,
    }
    for nothing in (frame[1:2], frame[:0]):
        empty = model.predict_frame(nothing, "body")
        assert (len(empty), list(empty.columns), empty["id"].dtype) == (0, list(spans.columns), frame["id"].dtype)
    assert list(model.predict_frame(frame[["body"]], "body")["text"]) == ["Oslo", "Lima", "Lima"]


def test_a_pandas_index_is_kept(model):
    frame = pd.DataFrame(COLUMNS, index=["x", "y", "x"]).convert_dtypes()
    assert list(model.predict_frame(frame, "body")["id"].items()) == [("x", 7), ("x", 7), ("x", 9)]


@LIBRARIES
def test_mistakes_are_explained(library, model):
    frame = library.DataFrame(COLUMNS)
    with pytest.raises(fffner.InputError, match=r"Use predict_frame\(frame, column\)"):
        model.predict_many(frame)
    with pytest.raises(fffner.InputError, match="Did you mean 'body'"):
        model.predict_frame(frame, "Body")
    with pytest.raises(fffner.InputError, match="'id', row 1: expected a string"):
        model.predict_frame(frame, "id")
    with pytest.raises(fffner.InputError, match="found Series"):
        model.predict_frame(frame["body"], "body")


def test_a_null_gives_an_empty_record_and_meta_passes_through(model):
    *empty, last = model.predict_many([None, float("nan"), pd.NA, fffner.Record("Oslo", meta={"id": 1})])
    assert empty == [fffner.Record("")] * 3 and last.entities and last.meta == {"id": 1}
