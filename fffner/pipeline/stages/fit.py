"""The propose, sample and train stages."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fffner.model.folder import save_model
from fffner.storage.files import atomic_folder, read_json, remove, write_json
from fffner.storage.tables import read_records
from fffner.training.fitting import Fitting, make_context
from fffner.validation import validate_examples


@dataclass(frozen=True)
class Job:
    """What to train: a method with its settings as the user gave them, on the fold in that folder."""

    fold: Path
    method: str
    backbone: str | None
    settings: Mapping[str, Any]
    seed: int

    def fitting(self) -> Fitting:
        records = list(read_records(self.fold / "train.parquet"))
        known = read_json(self.fold / "fold.json")["label_names"]
        names = {entity.label: known.get(entity.label, entity.label) for r in records for entity in r.entities}
        return Fitting(make_context(self.method, self.backbone, self.settings, names, seed=self.seed), records)


def propose(job: Job, out: Path) -> None:
    """Do the method's work with the frozen backbone: for FFF-NER's fast recipe, fit the span probe."""
    with atomic_folder(out) as folder:
        job.fitting().propose(folder)
        write_json(folder / "proposal.json", {"format_version": 1, "method": job.method})


def sample(job: Job, proposal: Path, out: Path, docs: Path) -> None:
    """Write each epoch's examples, and validate them. Data Docs go to `docs`."""
    fitting = job.fitting()
    with atomic_folder(out) as folder:
        if epochs := fitting.sample(proposal, folder):
            validate_examples(epochs, fitting.sentences, fitting.context.labels, docs)


def train(job: Job, proposal: Path, samples: Path, out: Path, checkpoints: Path) -> None:
    """Train on the sampled files. `checkpoints` lies outside `out`, which DVC deletes before a stage runs."""
    save_model(job.fitting().train(proposal, samples, checkpoints), out)
    remove(checkpoints)
