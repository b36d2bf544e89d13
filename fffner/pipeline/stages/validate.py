"""The validate stage: Great Expectations suites on an ingested data set."""

import logging
from pathlib import Path

from fffner.datasets.splits import DATASET_FILE, DatasetInfo, ValidationResult
from fffner.pipeline.data_suites import validate_dataset

logger = logging.getLogger(__name__)


def validate(data: Path, out: Path, docs: Path) -> None:
    """Write Data Docs into the folder `docs`, and the warnings into the JSON file `out`.

    A fault raises `InputError` with its original file and line, and leaves the Data Docs but no `out`.
    """
    out.unlink(missing_ok=True)
    name = DatasetInfo.read(data / DATASET_FILE).name
    warnings = validate_dataset(data, docs)
    ValidationResult(name=name, warnings=warnings).write(out)
    for warning in warnings:
        logger.warning("%s: %s", name, warning)
