"""Trains, stores and scores a new model. Each step skips itself if it has finished before."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fffner.datasets import readable_name
from fffner.datasets.splits import labels_of
from fffner.evaluation import measure
from fffner.pipeline.job import Stage
from fffner.pipeline.plan import Plan
from fffner.pipeline.runs import Run
from fffner.records import Record
from fffner.retraining.data import Data, caseless_key
from fffner.retraining.decision import Comparison, Scores
from fffner.retraining.registry import Registry
from fffner.storage.files import atomic_folder, read_json, remove_leftovers, write_json
from fffner.storage.hashes import hash_path, hash_value
from fffner.storage.tables import read_records, write_records

TRAINING_STAGES = ("propose", "sample", "train")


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
        """The parameters that shape the model."""
        own = self.plan.params.retrain.model_dump(include={"method", "backbone", "export"})
        source = self.plan.params.backbones.get(self.run.backbone)
        settings = _without_nulls(self.plan.settings(self.run))
        return _without_nulls({**own, "backbone_source": source, "settings": settings, "seed": self.plan.params.seed})

    def write_fold(self) -> None:
        """The training records, where the pipeline's stages look for them."""
        names = {label: readable_name(label) for label in labels_of(self.data.train)}
        remove_leftovers(self.plan.fold(self.run))
        with atomic_folder(self.plan.fold(self.run)) as folder:
            write_records(folder / "train.parquet", self.data.train)
            write_json(folder / "fold.json", {"format_version": 1, "label_names": names})

    def finish(self, stage: str) -> None:
        self.plan.stage(stage, self.run).finish()

    def store(self) -> None:
        """Put the model with its data in the registry's folder, and have DVC track it. It does not serve yet."""
        trained, out = self.plan.folder(self.run) / "model", self.registry.folder / self.name
        done = self.plan.work / "stored.json"
        wanted = [self.name, hash_path(trained / "manifest.json"), self.params, _content(self.data.held_out)]
        if not (out.exists() and done.exists() and read_json(done) == wanted):
            remove_leftovers(out)
            with atomic_folder(out) as folder:
                shutil.copytree(trained, folder / "model")
                if precision := self.plan.params.retrain.export:
                    from fffner.model.folder import export_model

                    export_model(folder / "model", precision)
                write_records(folder / "train.parquet", self.data.train)
                write_records(folder / "held-out.parquet", self.data.held_out)
            write_json(done, wanted)
        self.registry.track(self.name)

    def compare(self, rival: str | None) -> Comparison:
        """Leaves out any held-out text that the rival was trained on, as after a change of the gold set."""
        records = self.data.held_out
        if rival:
            self.registry.verify(rival)
            seen = {caseless_key(own.text) for own in read_records(self.registry.folder / rival / "train.parquet")}
            records = [record for record in records if caseless_key(record.text) not in seen]
        entities = sum(len(record.entities) for record in records)
        new, current = (self._scores(name, records) if name and entities else None for name in (self.name, rival))
        return Comparison(records=len(records), entities=entities, new=new, rival=rival, current=current)

    def _scores(self, name: str, records: list[Record]) -> Scores:
        model, out = self.registry.model(name), self.plan.work / "scores" / f"{name}.json"

        def score() -> None:
            from fffner.api import load

            found = measure(records, [own.entities for own in load(model).predict_many(records)], resamples=1)
            per_type = {label: own.f1 for label, own in found.per_type.items()}
            scores = Scores(precision=found.precision, recall=found.recall, f1=found.f1, per_type=per_type)
            write_json(out, scores.model_dump())

        Stage("score", out, [model / "manifest.json"], _content(records), score).finish()
        return Scores(**read_json(out))


def _content(records: list[Record]) -> str:
    return hash_value([record.to_dict() for record in records])


def _without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    """A null or an empty section stands for the defaults, so adding one to params.yaml is no change."""
    inner = {key: _without_nulls(value) if isinstance(value, dict) else value for key, value in values.items()}
    return {key: value for key, value in inner.items() if value not in (None, {})}
