"""Runs checks on tables with Great Expectations. It takes seconds to import, so it is imported late."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from fffner.errors import InputError
from fffner.storage.files import atomic_folder
from fffner.storage.tables import SCHEMAS, read_rows

_RESULT_FORMAT = {"result_format": "SUMMARY", "unexpected_index_column_names": ["index", "where"]}
_LOCK = threading.Lock()  # Great Expectations keeps one current context for the whole process.


class Check(NamedTuple):
    """A row-wise expectation, by its name in Great Expectations. `problem` describes the rows that fail it."""

    problem: str
    expectation: str
    arguments: Mapping[str, Any]


class Suite(NamedTuple):
    """Checks on a table. Its column `where` locates each row, and the optional `found` describes it."""

    name: str
    rows: pl.DataFrame
    checks: Sequence[Check]
    fatal: bool = True


def present(problem: str, column: str) -> Check:
    """No value is null. Every other check skips nulls."""
    return Check(problem, "ExpectColumnValuesToNotBeNull", {"column": column})


def not_blank(problem: str, column: str) -> Check:
    return Check(problem, "ExpectColumnValuesToMatchRegex", {"column": column, "regex": r"\S"})


def at_least(problem: str, column: str, least: int) -> Check:
    return Check(problem, "ExpectColumnValuesToBeBetween", {"column": column, "min_value": least})


def at_most(problem: str, column: str, most: int) -> Check:
    return Check(problem, "ExpectColumnValuesToBeBetween", {"column": column, "max_value": most})


def among(problem: str, column: str, values: Sequence[Any]) -> Check:
    return Check(problem, "ExpectColumnValuesToBeInSet", {"column": column, "value_set": list(values)})


def equal(problem: str, first: str, second: str) -> Check:
    return Check(problem, "ExpectColumnPairValuesToBeEqual", _pair(first, second))


def ordered(problem: str, lower: str, upper: str, *, strictly: bool = False) -> Check:
    return Check(problem, "ExpectColumnPairValuesAToBeGreaterThanB", {**_pair(upper, lower), "or_equal": not strictly})


def _pair(first: str, second: str) -> dict[str, str]:
    return {"column_A": first, "column_B": second, "ignore_row_if": "either_value_is_missing"}


def run_suites(subject: str, suites: Sequence[Suite], docs: Path | None) -> list[str]:
    """Write Data Docs into the folder `docs`, then raise for any fatal suite that fails, or return the warnings."""
    failures: list[str] = []
    warnings: list[str] = []
    with _LOCK, nullcontext() if docs is None else atomic_folder(docs) as site:
        context = _context(site)
        for suite in suites:
            if not suite.rows.is_empty():
                (failures if suite.fatal else warnings).extend(_run(context, suite))
        if site is not None:
            context.build_data_docs()
    if failures:
        details = [] if docs is None else [f"See {docs / 'index.html'}."]
        raise InputError("\n".join([f"Validation of {subject} failed.", *failures, *details]))
    return warnings


def _context(site: Path | None) -> Any:
    import great_expectations as gx
    from great_expectations.data_context.types import base

    logging.getLogger("great_expectations").setLevel(logging.WARNING)
    stores, no_bars = base.InMemoryStoreBackendDefaults(), base.ProgressBarsConfig(globally=False)
    config = base.DataContextConfig(store_backend_defaults=stores, analytics_enabled=False, progress_bars=no_bars)
    context = gx.get_context(project_config=config, mode="ephemeral")
    if site is not None:
        site_config: Any = {
            "class_name": "SiteBuilder",
            "show_how_to_buttons": False,
            "store_backend": {"class_name": "TupleFilesystemStoreBackend", "base_directory": str(site)},
            "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
        }
        context.add_data_docs_site("fffner", site_config)
    return context


def _run(context: Any, suite: Suite) -> Iterator[str]:
    """A message for each check that fails, in the suite's order."""
    import great_expectations as gx

    severity = "critical" if suite.fatal else "warning"
    expectations = [
        getattr(gx.expectations, check.expectation)(
            **check.arguments, notes=f"Finds: {check.problem}.", severity=severity, meta={"problem": check.problem}
        )
        for check in suite.checks
    ]
    asset = context.data_sources.add_pandas(suite.name).add_dataframe_asset(suite.name)
    batch = asset.add_batch_definition_whole_dataframe(suite.name)
    checks = context.suites.add(gx.ExpectationSuite(suite.name, expectations=expectations))
    definition = context.validation_definitions.add(gx.ValidationDefinition(name=suite.name, data=batch, suite=checks))
    frame = suite.rows.drop("found", strict=False).with_row_index().to_pandas()
    outcome = definition.run(batch_parameters={"dataframe": frame}, result_format=_RESULT_FORMAT)
    results = {result.expectation_config.meta["problem"]: result for result in outcome.results}
    for check in suite.checks:
        result = results[check.problem]
        if result.success:
            continue
        if not result.result:
            raise RuntimeError(f"Great Expectations could not run {check.expectation}: {result.exception_info}")
        row = suite.rows.row(int(result.result["partial_unexpected_index_list"][0]["index"]), named=True)
        found = f" ({row['found']})" if row.get("found") else ""
        count = result.result["unexpected_count"]
        yield f"{check.problem}: {count} of {suite.rows.height}, first at {row['where']}{found}."


def read_frame(path: Path, kind: str) -> pl.DataFrame:
    """Read one of fffner's Parquet files, of the given kind."""
    next(read_rows(path, kind), None)  # Checks the file's kind, version and columns.
    schema = pl.DataFrame(pa.Table.from_pylist([], SCHEMAS[kind])).schema
    try:
        older = pl.ScanCastOptions(missing_struct_fields="insert")
        return pl.scan_parquet(path, glob=False, schema=schema, missing_columns="insert", cast_options=older).collect()
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is damaged: {error}") from error
