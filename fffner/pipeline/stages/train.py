"""The train stage: from the sampled examples to a model folder."""

from pathlib import Path
from typing import Any

from fffner.model.folder import save_model
from fffner.pipeline.stages.fitting import fold_fitting
from fffner.storage.files import remove


def train(fold: Path, proposal: Path, samples: Path, out: Path, checkpoints: Path, **options: Any) -> None:
    """`options` are those of `fold_fitting`. Only this stage sees every setting, so it warns of the unused ones."""
    save_model(fold_fitting(fold, **options, warn=True).train(proposal, samples, checkpoints), out)
    remove(checkpoints)
