"""The propose stage: a method's work with the frozen backbone, such as fitting FFF-NER's probe."""

import logging
from pathlib import Path
from typing import Any

from fffner.datasets.folds import UNLABELLED_FILE
from fffner.pipeline.stages.fitting import fold_fitting
from fffner.storage.documents import Document
from fffner.storage.files import atomic_folder
from fffner.storage.tables import read_records

logger = logging.getLogger(__name__)


class ProposalInfo(Document):
    """`proposal.json`. It keeps the folder from being empty, as it would be for most methods."""

    method: str


def propose(fold: Path, out: Path, **options: Any) -> None:
    """`options` are those of `fold_fitting`."""
    fitting = fold_fitting(fold, **options)
    unlabelled = read_records(fold / UNLABELLED_FILE) if (fold / UNLABELLED_FILE).exists() else None
    if unlabelled and not fitting.kind.reads_unlabelled(fitting.context.settings):
        logger.warning("%s has no probe, so it trains without the unlabelled text.", fitting.context.method)
        unlabelled = None
    with atomic_folder(out) as folder:
        fitting.propose(folder, unlabelled)
        ProposalInfo(method=fitting.context.method).write(folder / "proposal.json")
