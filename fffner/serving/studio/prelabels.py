"""From a project's models to Label Studio's predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fffner.annotation.suggesting import LOWEST_SHARE, TASK_WORDS, doubt_of, possible_entities
from fffner.decoding import clear_of, resolve
from fffner.formats.writers.tools import span_result
from fffner.model.model import Model
from fffner.records import Entity, Record
from fffner.serving.reloading import Served
from fffner.serving.studio.config import LabellingConfig
from fffner.serving.studio.learning import Learned
from fffner.storage.hashes import hash_value
from fffner.text.words import split_words

_VERSION_DIGITS = 12


class Source(NamedTuple):
    """A model, and the threshold of each type that it answers for. A `weak` type never displaces another."""

    model: Model
    thresholds: dict[str, float]
    weak: frozenset[str]

    @property
    def floor(self) -> float:
        return LOWEST_SHARE * min(self.thresholds.values())


def version(learned: Learned | None, served: Served | None, config: LabellingConfig) -> str:
    """Label Studio asks for a task's prediction again once this changes."""
    parts = [learned and learned.probe and learned.identity, served and served.version, repr(config)]
    return f"fffner-{hash_value(parts)[:_VERSION_DIGITS]}"


def sources(learned: Learned | None, served: Served | None, config: LabellingConfig) -> list[Source]:
    """The probe, and the served model for the types that the probe is not ready for. Its rules always apply."""
    probe, model = learned and learned.probe, served and served.model
    ready = learned.ready if learned else frozenset()
    fallback = set(model.labels) - ready if model else set()
    found = []
    if probe and model and model.matcher.rules:
        found.append((replace(model, method=None), set(model.labels) - fallback))
    if probe:
        found.append((probe, set(probe.labels) - fallback.intersection(model.manifest.learned_labels if model else ())))
    if model:
        found.append((model, fallback))
    weak = frozenset(probe.labels) - ready if probe and model else frozenset()
    wanted = [
        Source(one, {label: one.thresholds[label] for label in labels if config.type_for(label)}, weak - fallback)
        for one, labels in found
    ]
    return [source for source in wanted if source.thresholds]


def prediction(text: str, scored: Sequence[tuple[Source, Record]], config: LabellingConfig) -> dict[str, Any]:
    """`scored` has each source's candidates in the text. The `score` is lowest where they hold the most doubt."""
    kept: list[Entity] = []
    doubt = 0.0
    for source, record in scored:
        thresholds = source.model.thresholds
        kept += (e for e in source.model.decide(record, thresholds).entities if e.label in source.thresholds)
        doubtful = (e for e in possible_entities(record, thresholds) if e.label in source.thresholds)
        doubt += sum(doubt_of(entity.score or 0) for entity in doubtful)
    weak = {label for source, _ in scored for label in source.weak}
    strong = resolve([entity for entity in kept if entity.label not in weak], 0)
    others = clear_of(strong, [entity for entity in kept if entity.label in weak], nested=False)
    results = []
    for number, entity in enumerate(resolve([*strong, *others], 0), 1):
        label = config.type_for(entity.label) or entity.label
        tag = config.types.get(label, config.labels_tags[0])
        results.append(span_result(replace(entity, label=label), number, tag, config.text_tag))
    # As in `suggest`, doubt counts against the effort of reading.
    effort = (len(split_words(text)) / TASK_WORDS + 1) ** 0.5
    return {"result": results, "score": round(1 / (1 + doubt / effort), 4) if scored else 0.0}
