"""The version that a retraining run would make: whether it is new, and whether it replaces the current one."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

from fffner.config.labels import Relabelling
from fffner.datasets.splits import labels_of
from fffner.formats.corrections import annotation_hash
from fffner.model.model import load_model
from fffner.pipeline.plan import Plan, Run
from fffner.retraining.gate import Decision, LoadedVersion, decide, present_names
from fffner.retraining.inbox import Data
from fffner.retraining.registry import Registry, Version
from fffner.storage.files import remove
from fffner.storage.hashes import hash_records, hash_value
from fffner.storage.tables import read_records


class Outcome(NamedTuple):
    """`version` is the one that this run made, if any, and `current` the one that now serves."""

    headline: str
    version: Version | None
    current: str | None
    notes: list[str]


@dataclass(frozen=True)
class Candidate:
    plan: Plan
    registry: Registry
    name: str
    data: Data

    @cached_property
    def run(self) -> Run:
        retrain = self.plan.params.retrain
        return Run(self.plan, "annotations", retrain.method, retrain.backbone, "full")

    @cached_property
    def params(self) -> dict[str, Any]:
        """The parameters that shape the model. Rules and unlabelled text count by their content, not by their files."""
        params, rules = self.plan.params, self.data.changes.rules
        return _without_nulls(
            {
                **params.retrain.model_dump(include={"method", "backbone", "export", "rename", "threshold"}),
                "drop": sorted(set(params.retrain.drop)) or None,
                "rules": hash_value(rules) if rules else None,
                "unlabelled": hash_records(self.data.unlabelled) if self.data.unlabelled else None,
                "backbone_source": params.backbones.get(self.run.backbone),
                "settings": self.run.settings,
                "seed": params.seed,
            }
        )

    @cached_property
    def fingerprint(self) -> str:
        return hash_value([list(map(annotation_hash, self.data.train)), self.params])

    def skip(self, force: bool) -> Outcome | None:
        """Return the outcome of a run that need not train. If nothing is new, also delete any unfinished version."""
        history = self.registry.read()
        current = history.current.name if history.current else None
        if not labels_of(self.data.train):
            return Outcome("No annotated entity to train on yet.", None, current, self.data.notes)
        # The newest version counts too, so that one that was rejected or rolled back is not made again.
        for version in filter(None, (history.current, *history.versions[-1:])):
            if not force and version.is_made_from(self.fingerprint, self.data.files, self.params):
                self.registry.discard_unfinished()
                remove(self.plan.folder)
                return Outcome(f"Nothing new to train on since {version.name}.", None, current, self.data.notes)
        return None

    def promote_or_reject(self) -> Outcome:
        """Compare the stored model with the current version, and record the decision in the history.

        The comparison holds no lock, so a rollback need not wait for it. After a rollback it is made again.
        """
        while True:
            current = self.registry.read().current
            version = self._version(self._compare(current))
            with self.registry.change() as history:
                if history.current == current:
                    history.versions.append(version)
                    if version.promoted:
                        history.served.append(self.name)
                    headline = f"{self.name} is {'promoted' if version.promoted else 'rejected'}."
                    return Outcome(
                        headline, version, history.current.name if history.current else None, self.data.notes
                    )

    def _compare(self, current: Version | None) -> Decision:
        data = self.data
        model = load_model(self.registry.model(self.name), None)
        new = LoadedVersion(self.name, model, data.train, self.params, Relabelling(), data.unlabelled)
        if current is None:
            return decide(new, None, data.gold, self.plan)
        self.registry.verify(current.name)
        old_model = load_model(self.registry.model(current.name), None)
        records = list(read_records(self.registry.folder / current.name / "train.parquet"))
        names = present_names(old_model, data.changes.before_training, model.labels)
        return decide(new, LoadedVersion(current.name, old_model, records, current.params, names), data.gold, self.plan)

    def _version(self, decision: Decision) -> Version:
        promoted, reason, comparison = decision
        return Version(
            name=self.name,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            fingerprint=self.fingerprint,
            files=self.data.files,
            records=len(self.data.train),
            entities=sum(len(record.entities) for record in self.data.train),
            labels=labels_of(self.data.train),
            params=self.params,
            comparison=comparison,
            promoted=promoted,
            reason=reason,
        )


def _without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    """A null or an empty section stands for the defaults, so adding one to params.yaml is no change."""
    inner = {key: _without_nulls(value) if isinstance(value, dict) else value for key, value in values.items()}
    return {key: value for key, value in inner.items() if value not in (None, {})}
