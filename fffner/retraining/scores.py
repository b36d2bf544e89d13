"""Scores two models on the same records, and keeps the result for the ledger."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from fffner.records import Entity, Record

# An entity's range and type. Its offsets leave spaces out, so they are equal for a text and its tokenised form.
Mark = tuple[int, int, str]
# [records, types, 3]: the correct predictions, the annotated entities and the false predictions.
Counts = NDArray[np.float64]

_RESAMPLES = 1000


class VersionScores(BaseModel):
    precision: float
    recall: float
    f1: float
    per_type: dict[str, float]  # F1


class Comparison(BaseModel):
    """A new model and its rival, the version that was current, on the same records.

    In a cross-validation, the scores are those of models of `method` that were trained on each version's annotations.
    Format 1 had no `judged_by`: it judged on records that it withheld from training.
    """

    records: int
    entities: int
    new: VersionScores | None = None
    rival: str | None = None
    current: VersionScores | None = None
    judged_by: Literal["gold", "cross-validation", "withheld records"] | None = "withheld records"
    method: str | None = None


class Case(NamedTuple):
    """A record to judge on. The `disputed` entities are in only one of its two annotations, and count for nothing."""

    record: Record
    disputed: frozenset[Mark] = frozenset()

    @classmethod
    def agreed(cls, new: Record, old: Record, old_types: Collection[str]) -> "Case":
        """What two annotations of one text agree on. A type that the old annotations did not have is no dispute."""
        before, now = set(marks(old.text, old.entities)), marks(new.text, new.entities)
        entities = tuple(entity for entity, mark in zip(new.entities, now, strict=True) if mark in before)
        disputed = frozenset(mark for mark in before.symmetric_difference(now) if mark[2] in old_types)
        return cls(replace(new, entities=entities), disputed)


def marks(text: str, entities: Iterable[Entity]) -> list[Mark]:
    offsets = list(accumulate((not character.isspace() for character in text), initial=0))
    return [(offsets[entity.start], offsets[entity.end], entity.label) for entity in entities]


def count(cases: Sequence[Case], predicted: Iterable[Iterable[Entity]], types: Sequence[str]) -> Counts:
    """Where a share of a record's entities is disputed, its false predictions count less by that share."""
    counts, columns = np.zeros((len(cases), len(types), 3)), {label: column for column, label in enumerate(types)}
    for row, (record, disputed), entities in zip(counts, cases, predicted, strict=True):
        gold, found = set(marks(record.text, record.entities)), set(marks(record.text, entities)) - disputed
        weight = len(gold) / (len(gold) + len(disputed)) if disputed else 1
        for mark in gold | found:
            if mark[2] in columns:
                row[columns[mark[2]]] += mark in gold and mark in found, mark in gold, weight * (mark not in gold)
    return counts


def scores_of(counts: Counts, types: Sequence[str]) -> VersionScores:
    by_type = counts.sum(0)
    correct, gold, false = by_type.sum(0).tolist()
    return VersionScores(
        precision=100 * correct / (correct + false or 1),
        recall=100 * correct / (gold or 1),
        f1=float(_f1(by_type.sum(0))),
        per_type=dict(zip(types, _f1(by_type).tolist(), strict=True)),
    )


def standard_error(new: Counts, current: Counts, documents: Sequence[Sequence[int]]) -> float:
    """Of the difference in F1, by a paired bootstrap over documents. Each document lists its rows in the counts."""
    draws = np.random.default_rng(0).multinomial(len(documents), [1 / len(documents)] * len(documents), _RESAMPLES)
    first, second = (_f1(draws @ [counts[list(rows)].sum((0, 1)) for rows in documents]) for counts in (new, current))
    return float(np.std(first - second))


def _f1(counts: Counts) -> NDArray[np.float64]:
    correct, gold, false = np.moveaxis(counts, -1, 0)
    return 200 * correct / np.maximum(correct + gold + false, 1e-9)
