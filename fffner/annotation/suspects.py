"""Annotations that a model disputes, although it never saw them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import log

from fffner.config.labels import Relabelling
from fffner.datasets.splits import labels_of
from fffner.decoding import resolve
from fffner.evaluation.results import Suspect
from fffner.formats.corrections import as_task
from fffner.records import Entity, Range, Record
from fffner.text.identity import text_key
from fffner.training.cross_validation import LOWEST_CANDIDATE

# Below this score, a disagreement is nearly always the model's fault.
_LOWEST_SCORE = 0.2
# Models get edges wrong far more often than annotators do, so such a disagreement is weaker evidence.
_EDGE_WEIGHT = 0.8
# The evidence is complete where other edges are this many times as likely, or the annotated type this unlikely.
_SURE_EDGE_RATIO, _SURE_TYPE_PROBABILITY = 50, 0.001

# The probability of each type, for each annotated range of a record.
JudgedTypes = Mapping[Range, Mapping[str, float]]


def find_suspects(gold: Sequence[Record], scored: Sequence[Record], types: Sequence[JudgedTypes]) -> list[Suspect]:
    """`scored` and `types` are from models that did not see the record. The surest disagreement comes first."""
    numbered = enumerate(zip(gold, scored, types, strict=True), 1)
    suspects = [
        _suspect(number, annotated, suggested)
        for number, (record, found, judged) in numbered
        for annotated, suggested in _disagreements(record, found.entities, judged)
        if _score(suggested) >= _LOWEST_SCORE
    ]
    return sorted(suspects, key=lambda suspect: -suspect.score)


def correction_tasks(
    records: Sequence[Record], suspects: Sequence[Suspect], relabelling: Relabelling | None = None
) -> Iterator[Record]:
    """The records with a suspect label, the surest first, and each text once.

    A task holds the labels as annotated, before `relabelling`, and the doubts only in words. So one that is submitted
    unchanged changes nothing.
    """
    rename, old_names = (relabelling or Relabelling()).name, defaultdict(list)
    for label in labels_of(records):
        old_names[rename(label)].append(label)
    doubts: dict[int, list[str]] = defaultdict(list)
    for suspect in suspects:
        record, place = records[suspect.record - 1], (suspect.start, suspect.end)
        annotated = next((entity.label for entity in record.entities if (entity.start, entity.end) == place), None)
        names = {"label": annotated, "suggested": " or ".join(old_names[suspect.suggested]) or suspect.suggested}
        doubts[suspect.record - 1].append(suspect.model_copy(update=names).describe(record.text))
    tasks: dict[str, Record] = {}
    for index, sentences in doubts.items():
        tasks.setdefault(text_key(records[index].text), as_task(records[index], " ".join(sentences)))
    return iter(tasks.values())


def _disagreements(
    record: Record, candidates: Sequence[Entity], types: JudgedTypes
) -> Iterator[tuple[Entity | None, Entity]]:
    """An annotation or None, and the likeliest thing to put in its place. Its score is the weight of the evidence."""
    scores = {(candidate.start, candidate.end): _score(candidate) for candidate in candidates}
    annotated: dict[int, list[Entity]] = defaultdict(list)
    for entity in record.entities:
        for character in range(entity.start, entity.end):
            annotated[character].append(entity)
    alternatives = {entity: list(_other_type(entity, types)) for entity in record.entities}
    for guess in resolve(candidates, _LOWEST_SCORE):
        touched = sorted({entity for character in range(guess.start, guess.end) for entity in annotated[character]})
        same_range = [entity for entity in touched if (entity.start, entity.end) == (guess.start, guess.end)]
        if not touched:
            yield None, guess
        elif not same_range:
            entity = max(touched, key=lambda e: min(e.end, guess.end) - max(e.start, guess.start))
            ratio = _score(guess) / max(scores.get((entity.start, entity.end), 0), LOWEST_CANDIDATE)
            evidence = _EDGE_WEIGHT * _score(guess) ** 0.5 * min(1, log(ratio, _SURE_EDGE_RATIO))
            alternatives[entity].append(replace(guess, score=evidence))
        elif same_range[0].label == guess.label:  # as where a rule agrees with it
            alternatives[same_range[0]].clear()
        elif (guess.start, guess.end) not in types or _score(guess) == 1:  # a rule's match has no type probabilities
            alternatives[same_range[0]].append(guess)
    yield from ((entity, max(found, key=_score)) for entity, found in alternatives.items() if found)


def _other_type(entity: Entity, types: JudgedTypes) -> Iterator[Entity]:
    """The entity with a likelier type, if there is one. A model that was not trained on its type gives none."""
    probabilities = types.get((entity.start, entity.end), {})
    if entity.label in probabilities and (best := max(probabilities, key=probabilities.__getitem__)) != entity.label:
        probability = max(probabilities[entity.label], _SURE_TYPE_PROBABILITY)
        yield replace(entity, label=best, score=log(probability, _SURE_TYPE_PROBABILITY))


def _suspect(number: int, annotated: Entity | None, suggested: Entity) -> Suspect:
    place = annotated or suggested
    same_range = (place.start, place.end) == (suggested.start, suggested.end)
    return Suspect(
        kind="missed entity" if annotated is None else "wrong type" if same_range else "wrong edges",
        record=number,
        start=place.start,
        end=place.end,
        text=place.text,
        label=None if annotated is None else annotated.label,
        suggested=suggested.label,
        suggested_start=suggested.start,
        suggested_end=suggested.end,
        score=round(_score(suggested), 4),
    )


def _score(entity: Entity) -> float:
    return 1.0 if entity.score is None else entity.score
