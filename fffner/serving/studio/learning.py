"""Fits the probe on a project's annotations, with the help of the model that is being served."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fffner.config.base import merge
from fffner.config.relabelling import Relabelling
from fffner.datasets.splits import labels_of
from fffner.errors import InputError, ModelError
from fffner.methods import method_class
from fffner.model.recogniser import Recogniser
from fffner.records import Record
from fffner.serving.reloading import Served
from fffner.storage.hashes import hash_records, hash_value
from fffner.training.building import readable_names
from fffner.training.fitting import Fitting, make_context

logger = logging.getLogger(__name__)

# The served model goes on finding a type until the probe has learned from this many entities of it.
ENOUGH_ENTITIES = 10


@dataclass(frozen=True)
class Learned:
    """`identity` changes with all that shaped the probe. `entities` counts what it learned from, by type."""

    identity: str
    probe: Recogniser | None = None
    entities: Mapping[str, int] = field(default_factory=dict)
    # The version of the served model that had a part in it.
    helped_by: str | None = None


class Learner:
    """Loads the encoders once. Without a `backbone`, they are those of a served probe or FFF-NER, or the defaults."""

    def __init__(
        self, served: Served | None, backbone: str | None, settings: Mapping[str, Any], device: str | None
    ) -> None:
        manifest = served and served.recogniser.manifest
        if backbone is None and manifest and manifest.method == "probe":
            backbone, settings = manifest.backbone, merge({"propose": manifest.settings["propose"]}, settings)
        elif backbone is None and manifest and manifest.method == "fff":
            # A model of format 1 names no second encoder. On the default backbone, the probe gets its own.
            second, own = manifest.settings["propose"].get("second"), method_class("probe").default_backbone
            backbone = None if manifest.backbone == own else manifest.backbone
            settings = merge({"propose": {"second": second}}, settings)
        # The first few annotations may teach nothing, and that is no failure.
        context = make_context("probe", backbone, merge(settings, {"train": {"min_f1": 0}}), {}, device=device)
        try:
            # Each fit shares the encoders for as long as this holds them.
            self._method = method_class("probe")(context)
        except ModelError as error:
            raise ModelError(f"{error} Live learning needs it; --backbone names another.") from error

    def learn(self, annotations: Sequence[Record], served: Served | None, before: Learned | None) -> Learned:
        """`before` comes back if nothing has changed."""
        context, helped_by = self._method.context, served and served.version
        identity = hash_value([context.backbone, context.settings.model_dump(), helped_by, hash_records(annotations)])
        if before and before.identity == identity:
            return before
        if any(record.entities for record in annotations):
            records = list(annotations) if served is None else _with_models_own(annotations, served.recogniser)
            try:
                return self._fit(records, identity, helped_by)
            except InputError:  # one record must not end the learning for good
                records = list(filter(self._can_be_learned, records))
                if any(record.entities for record in records):
                    return self._fit(records, identity, helped_by)
        return Learned(identity, helped_by=helped_by)

    def _fitting(self, records: Sequence[Record]) -> Fitting:
        return Fitting(self._method.context.changed(label_names=readable_names(records, {})), records)

    def _fit(self, records: Sequence[Record], identity: str, helped_by: str | None) -> Learned:
        trained = self._fitting(records).run()
        entities = Counter(entity.label for record in records for entity in record.entities)
        return Learned(identity, Recogniser(trained.method, trained.manifest), entities, helped_by)

    def _can_be_learned(self, record: Record) -> bool:
        try:
            return not record.entities or bool(self._fitting([record]).sentences)
        except InputError:  # its message quotes the text
            logger.warning("%s is not learned from: an entity is too long, or holds no word.", record.where)
            return False


def _with_models_own(annotations: Sequence[Record], model: Recogniser) -> list[Record]:
    """The project's annotations under the model's spelling of their types, and the model's own if they are complete.

    They are not if the project has a type that the model did not learn: its texts would teach that there is none.
    """
    types, spellings = labels_of(annotations), {label.casefold(): label for label in model.labels}
    renames = {name: known for name in types if (known := spellings.get(name.casefold(), name)) not in types}
    records = list(map(Relabelling(renames).record, annotations))
    if not set(labels_of(records)) <= set(model.manifest.learned_labels):
        return records
    try:
        own = model.gold()
    except ModelError as error:
        logger.warning("Going on without the model's own annotations. %s", error)
        return records
    corrected = {record.text for record in records}
    return [*(record for record in own if record.text not in corrected), *records]
