"""Checks of an ingested data set and of a fold: faults that stop a run, and traits that can distort a score."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from fffner.annotation.findings import find_repeats
from fffner.datasets.splits import DATASET_FILE, DatasetInfo
from fffner.pipeline.expectations import (
    Suite,
    at_least,
    at_most,
    equal,
    not_blank,
    ordered,
    present,
    read_frame,
    run_suites,
)
from fffner.records import Record

RARE_BELOW = 5
_IS_FOLD = pl.col("table").str.starts_with("folds/")


def validate_dataset(data: Path, docs: Path) -> list[str]:
    """Write Data Docs for the splits and official folds in `data`. Raise `InputError`, or return the warnings."""
    dataset = DatasetInfo.read(data / DATASET_FILE)
    tables = ["train", "dev", "test", *(f"folds/{fold}" for fold in dataset.official_folds)]
    sentences = pl.concat(_read(data, table) for table in tables).with_row_index("sentence")
    entities = _entities(sentences)
    suites = [
        *_size_suites(sentences, tables, data),
        Suite("sentences", sentences.select("where", "text"), [present("Sentences with no text", "text")]),
        _entity_suite(entities),
        _word_suite(sentences),
        *_repeat_suites(sentences),
        _overlap_suite(entities),
        *_type_suites(entities),
    ]
    return run_suites(f"the data set {dataset.name}", suites, docs)


def _read(data: Path, table: str) -> pl.DataFrame:
    path = data / f"{table}.parquet"
    source, place = pl.col("source").replace("", None), pl.col("place").replace("", None)
    fallback = pl.format("{}, row {}", pl.lit(str(path)), pl.int_range(1, pl.len() + 1))
    frame = read_frame(path, "records")
    repeats = list(find_repeats(frame["text"]))
    return frame.select(
        "text",
        "entities",
        "words",
        source=source,
        table=pl.lit(table),
        length=pl.col("text").str.len_chars(),
        is_repeat=pl.row_index().is_in(repeats).cast(pl.Int8),
        where=pl.when(source.is_null())
        .then(fallback)
        .otherwise(pl.concat_str(source, place, separator=", ", ignore_nulls=True)),
    )


def _entities(sentences: pl.DataFrame) -> pl.DataFrame:
    return (
        sentences.filter(pl.col("entities").list.len() > 0)
        .rename({"text": "sentence_text"})
        .explode("entities")
        .unnest("entities")
        .with_columns(
            found=pl.format(
                "'{}' as '{}', characters {} to {} of {}",
                pl.col("text").str.head(60),
                "label",
                "start",
                "end",
                "length",
            )
        )
    )


def _size_suites(sentences: pl.DataFrame, tables: Sequence[str], data: Path) -> list[Suite]:
    def size(table: str) -> dict[str, object]:
        rows = sentences.filter(table=table)
        where = next(iter(rows["source"].drop_nulls()), str(data / f"{table}.parquet"))
        return {"where": where, "sentences": rows.height, "entities": rows["entities"].list.len().sum()}

    training = pl.DataFrame([size(table) for table in tables if table not in ("dev", "test")])
    test = pl.DataFrame([size("test")]).filter(pl.col("sentences") > 0)  # without one, runs are cross-validated
    training_checks = [
        at_least("Training splits and folds with no sentence", "sentences", 1),
        at_least("Training splits and folds with no entity", "entities", 1),
    ]
    return [
        Suite("training-size", training, training_checks),
        Suite("test-entities", test, [at_least("Test splits with no entity to find", "entities", 1)], fatal=False),
    ]


def _entity_suite(entities: pl.DataFrame) -> Suite:
    start, end = pl.col("start"), pl.col("end")
    touched = (
        entities.select("words", "start", "end")
        .with_row_index()
        .filter(pl.col("words").list.len() > 0)
        .explode("words")
        .filter(pl.col("words").struct["start"] < end, pl.col("words").struct["end"] > start)
    )
    rows = entities.select(
        "where",
        "found",
        "start",
        "end",
        "length",
        label=pl.col("label").fill_null(""),
        text=pl.col("text").fill_null(""),
        text_at_offsets=pl.col("sentence_text").str.slice(start, (end - start).clip(0)),
        on_a_word=(pl.col("words").is_null() | pl.row_index().is_in(touched["index"].implode())).cast(pl.Int8),
    )
    checks = [
        present("Entities with no start", "start"),
        present("Entities with no end", "end"),
        at_least("Entities that start before their sentence", "start", 0),
        ordered("Entities that end after their sentence", "end", "length"),
        ordered("Entities that do not end after their start", "start", "end", strictly=True),
        equal("Entities whose text differs from the text at their offsets", "text", "text_at_offsets"),
        not_blank("Entities with blank text", "text"),
        not_blank("Entities with an empty label", "label"),
        at_least("Entities that lie on none of their sentence's words", "on_a_word", 1),
    ]
    return Suite("entities", rows, checks)


def _word_suite(sentences: pl.DataFrame) -> Suite:
    rows = (
        sentences.filter(pl.col("words").list.len() > 0)
        .select("sentence", "where", "length", "words")
        .explode("words")
        .unnest("words")
        .with_columns(
            previous_end=pl.col("end").shift(fill_value=0).over("sentence"),
            found=pl.format("characters {} to {} of {}", "start", "end", "length"),
        )
    )
    checks = [
        present("Words with no start", "start"),
        present("Words with no end", "end"),
        ordered("Words that start before their sentence or the end of the word before", "previous_end", "start"),
        ordered("Words that do not end after their start", "start", "end", strictly=True),
        ordered("Words that end after their sentence", "end", "length"),
    ]
    return Suite("words", rows, checks)


def _repeat_suites(sentences: pl.DataFrame) -> list[Suite]:
    def occurs_in(table: str) -> pl.Expr:
        return pl.col("text").is_in(sentences.filter(table=table)["text"].implode()).cast(pl.Int8)

    rows = sentences.select(
        "table",
        "where",
        "is_repeat",
        in_train=occurs_in("train"),
        in_test=occurs_in("test"),
    )
    groups = [
        ("train", "Training sentences", rows.filter(table="train"), ["test"]),
        ("dev", "Dev sentences", rows.filter(table="dev"), ["train", "test"]),
        ("test", "Test sentences", rows.filter(table="test"), []),
        ("folds", "Sentences of official folds", rows.filter(_IS_FOLD), ["test"]),
    ]
    return [
        Suite(
            f"{name}-repeats",
            group,
            [
                *(at_most(f"{what} that are also in the {other} split", f"in_{other}", 0) for other in others),
                at_most(f"{what} that repeat an earlier one", "is_repeat", 0),
            ],
            fatal=False,
        )
        for name, what, group, others in groups
    ]


def _overlap_suite(entities: pl.DataFrame) -> Suite:
    rows = entities.sort("sentence", "start", "end", maintain_order=True).select(
        "where", "found", "start", earlier_end=pl.col("end").cum_max().shift(fill_value=0).over("sentence")
    )
    check = ordered("Entities that overlap an earlier one, which predictions never do", "earlier_end", "start")
    return Suite("overlaps", rows, [check], fatal=False)


def _type_suites(entities: pl.DataFrame) -> list[Suite]:
    training = entities.filter(table="train").group_by("label").agg(in_train=pl.col("sentence_text").n_unique())

    def suite(table: str, problem: str, fewest: int) -> Suite:
        rows = (
            entities.filter(table=table)
            .unique("label", keep="first", maintain_order=True)
            .select("label", "where")
            .join(training, on="label", how="left", maintain_order="left")
            .with_columns(pl.col("in_train").fill_null(0))
            .with_columns(found=pl.col("label").filter(pl.col("in_train") < fewest).str.join(", "))
        )
        return Suite(f"{table}-types", rows, [at_least(problem, "in_train", fewest)], fatal=False)

    return [
        suite("train", f"Types with fewer than {RARE_BELOW} different training sentences", RARE_BELOW),
        suite("dev", "Dev types that never occur in training", 1),
        suite("test", "Test types that never occur in training", 1),
    ]


def duplicates(fold: Sequence[Record]) -> list[str]:
    repeats = [fold[index] for index in find_repeats(record.text for record in fold)]
    return _report("Training sentences that repeat an earlier one", repeats, fold)


def leakage(fold: Sequence[Record], test: Sequence[Record]) -> list[str]:
    texts = {record.text for record in test}
    shared = [record for record in fold if record.text in texts]
    return _report("Training sentences that are also in the test split", shared, fold)


def scarce_types(train: Sequence[Record], shots: int) -> list[str]:
    pairs = {(record.text, entity.label) for record in train for entity in record.entities}
    scarce = sorted(label for label, count in Counter(label for _, label in pairs).items() if count < shots)
    return [f"Types with fewer than {shots} different sentences to draw from: {', '.join(scarce)}."] if scarce else []


def _report(what: str, found: Sequence[Record], fold: Sequence[Record]) -> list[str]:
    return [f"{what}: {len(found)} of {len(fold)}, first at {found[0].where}."] if found else []
