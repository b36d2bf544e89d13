"""From annotations, rules or both to a whole model."""

import logging
from collections.abc import Mapping, Sequence

from fffner import __version__
from fffner.config.base import unknown
from fffner.config.relabelling import Relabelling
from fffner.datasets import readable_name
from fffner.datasets.splits import labels_of
from fffner.errors import ConfigError
from fffner.model.changes import Changes, relabelled_rules
from fffner.model.evaluating import held_out_metrics
from fffner.model.recogniser import Recogniser
from fffner.model.rules import Rule
from fffner.model.trained import Trained
from fffner.records import Record
from fffner.storage.hashes import hash_records
from fffner.storage.manifest import RULES_ALONE, HeldOutScores, Manifest, Training

logger = logging.getLogger(__name__)


def relabelled_inputs(
    records: Sequence[Record], rules: Sequence[Rule], relabelling: Relabelling
) -> tuple[list[Record], Changes]:
    """The records to train on, and the changes that give the trained model its rules."""
    annotated = labels_of(records)
    relabelling.check({*annotated, *(rule.label for rule in rules)})
    if annotated and not relabelling.names(annotated):
        raise ConfigError("Every annotated type is dropped, so there is nothing to learn.")
    changes = Changes(rules=relabelled_rules(rules, relabelling, annotated), before_training=relabelling)
    return list(map(relabelling.record, records)), changes


def readable_names(records: Sequence[Record], given: Mapping[str, str]) -> dict[str, str]:
    """A readable name for each type of the records: the one given, or else one made from the type."""
    names = {label: given.get(label) or readable_name(label) for label in labels_of(records)}
    if strays := [label for label in given if names and label not in names]:
        raise ConfigError(f"In the label names: {unknown('type', strays[0], names)}")
    return names


def build_model(
    trained: Trained | None, changes: Changes, held_out: Sequence[Record] | None, *, keep_annotations: bool = False
) -> Recogniser:
    """Without `trained`, a model of rules alone. `held_out` has the names from before or after renaming."""
    if trained is None:
        model = changes.apply(Recogniser(None, _empty_manifest()))
    else:
        model = changes.apply(trained.to_model(keep_annotations=keep_annotations))
    if held_out is not None:
        metrics = held_out_metrics(model, model.with_present_names(held_out, oldest=True))
        model.manifest.training.held_out = HeldOutScores.model_validate(metrics, from_attributes=True)
        logger.info("F1 on the %d held-out records: %.1f.", len(held_out), metrics.f1)
    return model


def _empty_manifest() -> Manifest:
    training = Training(
        data_fingerprint=hash_records([]),
        records=0,
        entities=0,
        seed=0,
        steps=0,
        seconds=0,
        hardware="",
        losses=[],
        f1_on_training_text=0,
    )
    return Manifest(
        method=RULES_ALONE,
        backbone="",
        labels=[],
        label_names={},
        settings={},
        extra_inputs=[],
        training=training,
        versions={"fffner": __version__},
    )
