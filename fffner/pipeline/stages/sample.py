"""The sample stage: each epoch's training examples, validated."""

from pathlib import Path
from typing import Any

from fffner.pipeline.example_suites import validate_examples
from fffner.pipeline.stages.fitting import fold_fitting
from fffner.storage.files import atomic_folder


def sample(fold: Path, proposal: Path, out: Path, docs: Path, **options: Any) -> None:
    """Data Docs go to the folder `docs`. `options` are those of `fold_fitting`."""
    fitting = fold_fitting(fold, **options)
    with atomic_folder(out) as folder:
        if epochs := fitting.sample(proposal, folder):
            validate_examples(epochs, fitting.sentences, fitting.context.labels, docs)
