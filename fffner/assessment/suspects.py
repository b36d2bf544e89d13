"""Annotations that a model disputes, although it never saw them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fffner.evaluation.assessment import Suspect
from fffner.model.decoding import resolve
from fffner.records import Entity, Record

# Below this score, a disagreement is nearly always the model's fault.
_LOWEST_SCORE = 0.2
# Models get edges wrong far more often than annotators do, so such a disagreement is weaker evidence.
_EDGE_WEIGHT = 0.6


def find_suspects(gold: Sequence[Record], scored: Sequence[Record]) -> list[Suspect]:
    """`scored` holds each record's out-of-fold candidates. The surest disagreement comes first."""
    pairs = enumerate(zip(gold, scored, strict=True), 1)
    suspects = (suspect for number, (record, found) in pairs for suspect in _in_record(number, record, found.entities))
    return sorted((suspect for suspect in suspects if suspect.score >= _LOWEST_SCORE), key=lambda s: -s.score)


def correction_tasks(gold: Sequence[Record], suspects: Sequence[Suspect]) -> Iterator[Record]:
    """The records with a suspect label, the surest first. Each has its annotations, and the suggestions with scores."""
    by_record: dict[int, list[Suspect]] = defaultdict(list)
    for suspect in suspects:
        by_record[suspect.record].append(suspect)
    for number, found in by_record.items():
        record = gold[number - 1]
        entities = [*record.entities, *(suspect.suggestion(record.text) for suspect in found)]
        entities.sort(key=lambda entity: (entity.start, entity.end))
        doubts = " ".join(suspect.describe(record.text) for suspect in found)
        yield replace(record, entities=tuple(entities), meta={**record.meta, "suspect": doubts})


def _in_record(number: int, record: Record, candidates: Sequence[Entity]) -> Iterator[Suspect]:
    scores = {(candidate.start, candidate.end): _score(candidate) for candidate in candidates}
    annotated: dict[int, list[Entity]] = defaultdict(list)
    for entity in record.entities:
        for character in range(entity.start, entity.end):
            annotated[character].append(entity)
    disputed: set[Entity] = set()
    for guess in sorted(resolve(candidates, _LOWEST_SCORE), key=_score, reverse=True):
        touched = sorted({entity for character in range(guess.start, guess.end) for entity in annotated[character]})
        same_range = [entity for entity in touched if (entity.start, entity.end) == (guess.start, guess.end)]
        if any(entity.label == guess.label for entity in same_range):
            continue
        entity = max(
            same_range or touched, key=lambda e: min(e.end, guess.end) - max(e.start, guess.start), default=guess
        )
        if entity in disputed:
            continue
        disputed.add(entity)
        score = _score(guess)
        if touched and not same_range:
            score *= _EDGE_WEIGHT * (1 - scores.get((entity.start, entity.end), 0))
        yield Suspect(
            kind="wrong type" if same_range else "wrong edges" if touched else "missed entity",
            record=number,
            start=entity.start,
            end=entity.end,
            text=entity.text,
            label=entity.label if touched else None,
            suggested=guess.label,
            suggested_start=guess.start,
            suggested_end=guess.end,
            score=round(score, 4),
        )


def _score(entity: Entity) -> float:
    return 1.0 if entity.score is None else entity.score
