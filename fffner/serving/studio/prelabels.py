"""From a project's models to Label Studio's predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fffner.formats.writers.label_studio import span_result
from fffner.model.decoding import resolve
from fffner.model.recogniser import Recogniser
from fffner.records import Entity, Record
from fffner.serving.reloading import Served
from fffner.serving.studio.config import LabellingConfig
from fffner.serving.studio.learning import ENOUGH_ENTITIES, Learned
from fffner.storage.hashes import hash_value
from fffner.text.words import split_words
from fffner.training.suggestion import LOWEST_SHARE, TASK_WORDS, doubt_of, possible_entities

_VERSION_DIGITS = 12


class Source(NamedTuple):
    """A model, and the threshold of each type that it answers for."""

    model: Recogniser
    thresholds: dict[str, float]

    @property
    def floor(self) -> float:
        return LOWEST_SHARE * min(self.thresholds.values())


def version(learned: Learned | None, served: Served | None, config: LabellingConfig) -> str:
    """Label Studio asks for a task's prediction again once this changes."""
    parts = [learned and learned.probe and learned.identity, served and served.version, repr(config)]
    return f"fffner-{hash_value(parts)[:_VERSION_DIGITS]}"


def sources(learned: Learned | None, served: Served | None, config: LabellingConfig) -> list[Source]:
    """The probe, and the served model for the types that the probe has seen little of. Its rules always apply."""
    probe, model = learned and learned.probe, served and served.recogniser
    lent = {label for label in model.labels if _count(learned, label) < ENOUGH_ENTITIES} if model else set()
    found = []
    if probe and model and model.matcher.rules:
        found.append((replace(model, method=None), set(model.labels) - lent))
    if probe:
        found.append((probe, set(probe.labels) - lent.intersection(model.manifest.learned_labels if model else ())))
    if model:
        found.append((model, lent))
    wanted = [
        Source(one, {label: one.thresholds()[label] for label in labels if config.type_for(label)})
        for one, labels in found
    ]
    return [source for source in wanted if source.thresholds]


def prediction(text: str, scored: Sequence[tuple[Source, Record]], config: LabellingConfig) -> dict[str, Any]:
    """`scored` has each source's candidates in the text. The `score` is lowest where they hold the most doubt."""
    kept: list[Entity] = []
    doubt = 0.0
    for source, record in scored:
        thresholds = source.model.thresholds()
        kept += (e for e in source.model.decide(record, thresholds).entities if e.label in source.thresholds)
        doubtful = (e for e in possible_entities(record, thresholds) if e.label in source.thresholds)
        doubt += sum(doubt_of(entity.score or 0) for entity in doubtful)
    results = []
    for number, entity in enumerate(resolve(kept, 0), 1):
        label = config.type_for(entity.label) or entity.label
        tag = config.types.get(label, config.labels_tags[0])
        results.append(span_result(replace(entity, label=label), number, tag, config.text_tag))
    # As in `suggest`, doubt counts against the effort of reading.
    effort = (len(split_words(text)) / TASK_WORDS + 1) ** 0.5
    return {"result": results, "score": round(1 / (1 + doubt / effort), 4) if scored else 0.0}


def _count(learned: Learned | None, label: str) -> int:
    return learned.entities.get(label, 0) if learned else 0
