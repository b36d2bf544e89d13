"""Suites for sampled training examples, checked against the sentences that they were drawn from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import polars as pl

from fffner.errors import InputError
from fffner.pipeline.expectations import Suite, among, at_least, at_most, ordered, present, read_frame, run_suites

_SPAN = ["sentence", "start", "end"]


class SentenceLike(Protocol):
    @property
    def words(self) -> Sequence[str]: ...

    @property
    def entities(self) -> Sequence[tuple[int, int, str]]:
        """Each entity's range of words, and its label."""

    @property
    def where(self) -> str:
        """The file and line that the sentence was read from."""


def validate_examples(
    epochs: Sequence[Path], sentences: Sequence[SentenceLike], labels: Sequence[str], docs: Path | None
) -> None:
    """Check each epoch's table of examples, and write Data Docs into the folder `docs` unless that is None.

    A row is a span of words, negative where its label is null, or a whole sentence with a null start and end.
    Raises `InputError`, naming the epoch's file, the row (from 1) and where the sentence was read.
    """
    if not epochs:
        raise InputError("There are no epochs of examples to train on.")
    tables = [read_frame(path, "examples") for path in epochs]
    rows = pl.concat(
        table.with_row_index("row", offset=1).with_columns(file=pl.lit(str(path)), previous_step=pl.col("step").shift())
        for path, table in zip(epochs, tables, strict=True)
    )
    origins = pl.DataFrame(
        [(index, len(sentence.words), sentence.where) for index, sentence in enumerate(sentences)],
        schema={"sentence": pl.Int32, "words": pl.Int32, "origin": pl.String},
        orient="row",
    )
    gold = pl.DataFrame(
        [(index, *entity) for index, sentence in enumerate(sentences) for entity in sentence.entities],
        schema={**dict.fromkeys(_SPAN, pl.Int32), "label": pl.String},
        orient="row",
    )
    sizes = pl.DataFrame({"where": [str(path) for path in epochs], "rows": [table.height for table in tables]})
    suites = [
        Suite("epochs", sizes, [at_least("Epochs with no example", "rows", 1)]),
        _row_suite(rows, origins, gold, labels),
        _coverage_suite(rows, origins, gold),
    ]
    run_suites("the sampled examples", suites, docs)


def _row_suite(rows: pl.DataFrame, origins: pl.DataFrame, gold: pl.DataFrame, labels: Sequence[str]) -> Suite:
    start, end, label = pl.col("start"), pl.col("end"), pl.col("label")
    gold_spans = gold.select(_SPAN).unique().with_columns(gold_span=1)
    gold_entities = gold.unique().with_columns(gold_entity=1)
    joined = (
        rows.join(origins, on="sentence", how="left", maintain_order="left")
        .join(gold_spans, on=_SPAN, how="left", maintain_order="left")
        .join(gold_entities, on=[*_SPAN, "label"], how="left", maintain_order="left")
    )
    table = joined.select(
        *_SPAN,
        "label",
        "words",
        "step",
        "previous_step",
        where=pl.format("{}, row {}", "file", "row"),
        found=pl.concat_str(
            pl.format("step {}", "step"),
            pl.format("sentence {}", "sentence"),
            pl.format("words {} to {}", start, end),
            pl.format("label {}", label),
            pl.format("from {}", "origin"),
            separator=", ",
            ignore_nulls=True,
        ),
        first_step=pl.when(pl.col("row") == 1).then("step").otherwise(0),
        incomplete=(start.is_null() != end.is_null()).cast(pl.Int8),
        false_positive=(start.is_not_null() & label.is_not_null() & pl.col("gold_entity").is_null()).cast(pl.Int8),
        false_negative=(label.is_null() & pl.col("gold_span").is_not_null()).cast(pl.Int8),
    )
    checks = [
        present("Rows whose sentence does not exist", "words"),
        at_most("Rows that are neither a span nor a whole sentence", "incomplete", 0),
        at_least("Spans that start before their sentence", "start", 0),
        ordered("Spans that do not end after their start", "start", "end", strictly=True),
        ordered("Spans that end after their sentence", "end", "words"),
        among("Positives with an unknown label", "label", labels),
        at_most("Positives that are no gold entity with that label", "false_positive", 0),
        at_most("Negatives that are a gold entity", "false_negative", 0),
        present("Rows with no step", "step"),
        among("First rows whose step is not 0", "first_step", [0]),
        ordered("Rows whose step is lower than the one before", "previous_step", "step"),
    ]
    return Suite("examples", table, checks)


def _coverage_suite(rows: pl.DataFrame, origins: pl.DataFrame, gold: pl.DataFrame) -> Suite:
    """One row for each gold entity in each epoch that has spans."""
    spans = rows.filter(pl.col("start").is_not_null())
    key = ["file", *_SPAN, "label"]
    table = (
        spans.select("file")
        .unique(maintain_order=True)
        .join(gold.join(origins, on="sentence", maintain_order="left"), how="cross", maintain_order="left_right")
        .join(spans.group_by(key).len("rows"), on=key, how="left", maintain_order="left")
        .select(
            pl.col("rows").fill_null(0),
            where="file",
            found=pl.format("sentence {}, words {} to {}, label {}, from {}", *_SPAN, "label", "origin"),
        )
    )
    return Suite("gold-entities", table, [at_least("Gold entities that an epoch lacks", "rows", 1)])
