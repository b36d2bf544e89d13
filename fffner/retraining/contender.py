"""A stored version as the gate sees it: its model, its annotations, and how to train it again on part of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from fffner.config.relabelling import Relabelling
from fffner.datasets.folds import bare_text
from fffner.datasets.splits import labels_of
from fffner.methods.base import MethodContext
from fffner.model.model import Model
from fffner.pipeline.plan import Plan
from fffner.progress import without_progress
from fffner.records import Entity, Record
from fffner.training.cross_validation import lenient
from fffner.training.fitting import Fitting, make_context
from fffner.training.train import readable_names

# The parameters whose effect only the version's own method can show.
_RECIPE = ("method", "backbone", "backbone_source", "settings", "threshold")


@dataclass(frozen=True)
class Contender:
    """`records` are what the model learned from, and `names` takes its types to their present names."""

    name: str
    model: Model
    records: Sequence[Record]
    params: Mapping[str, Any]
    names: Relabelling
    unlabelled: Sequence[Record] = ()

    @cached_property
    def annotations(self) -> list[Record]:
        """The records under the present names."""
        return list(map(self.names.record, self.records))

    @property
    def recipe(self) -> list[Any]:
        return [self.params.get(key) for key in _RECIPE]

    def context(self, plan: Plan) -> MethodContext[Any]:
        method, settings, seed = self.params["method"], self.params.get("settings", {}), plan.params.seed
        backbone = plan.backbone(self.params.get("backbone_source") or self.params["backbone"])
        return make_context(
            method, str(backbone) if backbone else None, settings, {}, seed=seed, warn=False, records=self.records
        )

    def predict(self, records: Sequence[Record]) -> list[tuple[Entity, ...]]:
        return [self.names.entities(record.entities) for record in self.model.predict_many(records)]

    def predict_unseen(
        self, context: MethodContext[Any], training: Sequence[Record], records: Sequence[Record]
    ) -> list[tuple[Entity, ...]]:
        """What a model of `training` alone finds, with this version's rules and, if it has its method, thresholds."""
        if not labels_of(training):
            return [self.names.entities(self.model.matcher.find(record)) for record in records]
        fitting = Fitting(lenient(context).changed(label_names=readable_names(training, {})), training)
        reads_text = self.unlabelled and fitting.kind.reads_unlabelled(context.settings)
        with without_progress():
            trained = fitting.run(unlabelled=bare_text(self.unlabelled, records) if reads_text else None)
        stored = self.model.manifest
        trained.manifest.rules = stored.rules
        trained.manifest.thresholds = stored.thresholds if context.method == stored.method else {}
        return replace(self, model=replace(Model(*trained), matcher=self.model.matcher)).predict(records)


def present_names(model: Model, relabelling: Relabelling, types: Sequence[str]) -> Relabelling:
    """From a model's types to the present `types`, to which `relabelling` takes those of the inbox.

    The model may have been made with another relabelling, or the inbox may now have the new names itself.
    """
    its_own = Relabelling(model.manifest.former_names)
    names = {
        name: relabelling.name(label)
        for label in sorted({*its_own.changes, *relabelling.changes})
        if (name := its_own.name(label)) is not None and relabelling.name(label) in (None, *types)
    }
    return Relabelling(names)
