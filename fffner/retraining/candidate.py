"""Trains, stores and judges a new model. The steps that train and store skip themselves if they have finished."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fffner.config.relabelling import Relabelling
from fffner.datasets.folds import UNLABELLED_FILE, FoldInfo
from fffner.datasets.splits import labels_of, readable_name
from fffner.model.folder import load_model
from fffner.pipeline.graph import SPLIT, TRAIN
from fffner.pipeline.job import Job
from fffner.pipeline.outputs import Output
from fffner.pipeline.plan import Plan
from fffner.pipeline.runs import Run
from fffner.retraining.contender import Contender, present_names
from fffner.retraining.data import Data
from fffner.retraining.gate import Decision, decide
from fffner.retraining.ledger import Version
from fffner.retraining.registry import Registry
from fffner.storage.files import atomic_folder
from fffner.storage.hashes import hash_records, hash_value
from fffner.storage.manifest import MANIFEST
from fffner.storage.tables import read_records, write_records


@dataclass(frozen=True)
class Candidate:
    plan: Plan
    registry: Registry
    name: str
    data: Data

    @cached_property
    def run(self) -> Run:
        return Run("annotations", self.plan.params.retrain.method, self.plan.params.retrain.backbone, "full")

    @cached_property
    def params(self) -> dict[str, Any]:
        """The parameters that shape the model. Rules and unlabelled text count by their content, not by their files."""
        retrain, rules = self.plan.params.retrain, self.data.changes.rules
        chosen = retrain.model_dump(include={"method", "backbone", "export", "rename", "threshold"})
        chosen |= {"drop": sorted(set(retrain.drop)) or None, "rules": hash_value(rules) if rules else None}
        chosen["unlabelled"] = hash_records(self.data.unlabelled) if self.data.unlabelled else None
        source = self.plan.params.backbones.get(self.run.backbone)
        settings = _without_nulls(self.plan.settings(self.run))
        return _without_nulls(
            {**chosen, "backbone_source": source, "settings": settings, "seed": self.plan.params.seed}
        )

    def write_data(self) -> None:
        """The inbox takes the place of the stages up to `split`, so its records go where that stage writes."""
        names = {label: readable_name(label) for label in labels_of(self.data.train)}
        with atomic_folder(SPLIT.path(self.plan, self.run)) as folder:
            write_records(folder / "train.parquet", self.data.train)
            if self.data.unlabelled:
                write_records(folder / UNLABELLED_FILE, self.data.unlabelled)
            FoldInfo(sentences=len(self.data.train), label_names=names).write(folder / "fold.json")
        write_records(self._work("held-out.parquet"), self.data.gold)

    def training_jobs(self) -> list[Job]:
        return [stage.job(self.plan, self.run) for stage in TRAIN.lineage if stage not in SPLIT.lineage]

    def store(self) -> None:
        """Put the model with its data in the registry's folder, and have DVC track it. It does not serve yet."""
        model, train = TRAIN.path(self.plan, self.run), SPLIT.path(self.plan, self.run) / "train.parquet"
        held_out = self._work("held-out.parquet")
        self.registry.claim(self.name)
        Job(
            stage="store",
            title=self.name,
            function="fffner.retraining.steps:store",
            arguments={
                "model": model,
                "train": train,
                "held_out": held_out,
                "changes": self.data.changes,
                "export": self.plan.params.retrain.export,
            },
            inputs=[model / MANIFEST, train, held_out],
            output=Output(self.registry.folder / self.name, self._work(f"{self.name}.fingerprint")),
        ).run_if_stale()
        self.registry.track(self.name)

    def judge(self, rival: Version | None) -> Decision:
        """`rival` is the current version."""
        data = self.data
        model = load_model(self.registry.model(self.name), None)
        new = Contender(self.name, model, data.train, self.params, Relabelling(), data.unlabelled)
        if rival is None:
            return decide(new, None, data.gold, self.plan)
        self.registry.verify(rival.name)
        old_model = load_model(self.registry.model(rival.name), None)
        records = list(read_records(self.registry.folder / rival.name / "train.parquet"))
        names = present_names(old_model, data.changes.before_training, model.labels)
        return decide(new, Contender(rival.name, old_model, records, rival.params, names), data.gold, self.plan)

    def _work(self, name: str) -> Path:
        return self.plan.output(name).path


def _without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    """A null or an empty section stands for the defaults, so adding one to params.yaml is no change."""
    inner = {key: _without_nulls(value) if isinstance(value, dict) else value for key, value in values.items()}
    return {key: value for key, value in inner.items() if value not in (None, {})}
