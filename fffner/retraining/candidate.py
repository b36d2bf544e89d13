"""Trains, stores and scores a new model. Each step skips itself if it has finished before."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fffner.datasets import readable_name
from fffner.datasets.folds import FoldInfo
from fffner.datasets.splits import labels_of
from fffner.datasets.unlabelled import UNLABELLED_FILE
from fffner.pipeline.graph import SPLIT, TRAIN
from fffner.pipeline.job import Job
from fffner.pipeline.outputs import Output
from fffner.pipeline.plan import Plan
from fffner.pipeline.runs import Run
from fffner.retraining.data import Data, caseless_key
from fffner.retraining.registry import Registry
from fffner.retraining.scores import Comparison, VersionScores
from fffner.storage.files import atomic_folder, read_json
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
        write_records(self._work("held-out.parquet"), self.data.held_out)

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

    def compare(self, rival: str | None) -> Comparison:
        """Leaves out any held-out text that the rival was trained on, as after a change of the gold set."""
        records, gold = self.data.held_out, self._work("compared.parquet")
        if rival:
            self.registry.verify(rival)
            learned = read_records(self.registry.folder / rival / "train.parquet")
            seen = {caseless_key(record.text) for record in learned}
            records = [record for record in records if caseless_key(record.text) not in seen]
        write_records(gold, records)
        entities = sum(len(record.entities) for record in records)
        new, current = (self._scores(name, gold) if name and entities else None for name in (self.name, rival))
        return Comparison(records=len(records), entities=entities, new=new, rival=rival, current=current)

    def _scores(self, name: str, gold: Path) -> VersionScores:
        model, output = self.registry.model(name), self.plan.output(f"scores/{name}.json")
        function = "fffner.retraining.steps:score"
        arguments = {"model": model, "gold": gold, "relabelling": self.data.changes.before_training}
        Job("score", name, function, arguments, [model / MANIFEST, gold], output).run_if_stale()
        return VersionScores(**read_json(output.path))

    def _work(self, name: str) -> Path:
        return self.plan.output(name).path


def _without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    """A null or an empty section stands for the defaults, so adding one to params.yaml is no change."""
    inner = {key: _without_nulls(value) if isinstance(value, dict) else value for key, value in values.items()}
    return {key: value for key, value in inner.items() if value not in (None, {})}
