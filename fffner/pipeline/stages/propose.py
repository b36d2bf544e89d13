"""The propose stage: a method's work with the frozen backbone, such as fitting FFF-NER's probe."""

from pathlib import Path
from typing import Any

from fffner.pipeline.stages.fitting import fold_fitting
from fffner.storage.documents import Document
from fffner.storage.files import atomic_folder


class ProposalInfo(Document):
    """`proposal.json`. It keeps the folder from being empty, as it would be for most methods."""

    method: str


def propose(fold: Path, out: Path, **options: Any) -> None:
    """`options` are those of `fold_fitting`."""
    fitting = fold_fitting(fold, **options)
    with atomic_folder(out) as folder:
        fitting.propose(folder)
        ProposalInfo(method=fitting.context.method).write(folder / "proposal.json")
