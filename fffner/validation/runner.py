"""Running suites in Great Expectations. No other module imports it: the import takes seconds."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from fffner.errors import InputError
from fffner.storage.files import atomic_folder
from fffner.validation.suites import Suite

_RESULT_FORMAT = {"result_format": "SUMMARY", "unexpected_index_column_names": ["index", "where"]}
_LOCK = threading.Lock()  # Great Expectations keeps one current context for the whole process.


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
    from great_expectations.data_context.types.base import (
        DataContextConfig,
        InMemoryStoreBackendDefaults,
        ProgressBarsConfig,
    )

    logging.getLogger("great_expectations").setLevel(logging.WARNING)
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(),
        analytics_enabled=False,
        progress_bars=ProgressBarsConfig(globally=False),
    )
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
    definition = gx.ValidationDefinition(
        name=suite.name,
        data=asset.add_batch_definition_whole_dataframe(suite.name),
        suite=context.suites.add(gx.ExpectationSuite(suite.name, expectations=expectations)),
    )
    frame = suite.rows.drop("found", strict=False).with_row_index().to_pandas()
    outcome = context.validation_definitions.add(definition).run(
        batch_parameters={"dataframe": frame}, result_format=_RESULT_FORMAT
    )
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
