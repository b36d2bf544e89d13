"""The validate stage: Great Expectations suites on an ingested data set."""

import logging
from pathlib import Path

from fffner.datasets.splits import FORMAT_VERSION, read_manifest
from fffner.storage.files import write_json
from fffner.validation import validate_dataset

logger = logging.getLogger(__name__)


def validate(data: Path, out: Path, docs: Path) -> None:
    """Write Data Docs into the folder `docs`, and the warnings into the JSON file `out`.

    A fault raises `InputError` with its original file and line, and leaves the Data Docs but no `out`.
    """
    out.unlink(missing_ok=True)
    name = read_manifest(data)["name"]
    warnings = validate_dataset(data, docs)
    write_json(out, {"format_version": FORMAT_VERSION, "success": True, "name": name, "warnings": warnings})
    for warning in warnings:
        logger.warning("%s: %s", name, warning)
