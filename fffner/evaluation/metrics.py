"""Micro-averaged exact-match scores over character ranges, on a scale from 0 to 100."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import zip_longest
from typing import Any

from fffner.errors import ConfigError, InputError
from fffner.records import Entity, Range, Record

_Labels = dict[Range, set[str]]
_Event = tuple[str | None, str | None]


@dataclass(frozen=True)
class Scores:
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class TypeScores(Scores):
    gold: int
    predicted: int
    correct: int


@dataclass(frozen=True)
class Confusion:
    """How often a range of one gold type was given a predicted type. None is "no entity at exactly this range"."""

    actual: str | None
    predicted: str | None
    count: int


@dataclass(frozen=True)
class Metrics(TypeScores):
    """Scores from 0 to 100, and the counts behind them. `untyped` ignores labels."""

    f1_interval: tuple[float, float]
    untyped: Scores
    per_type: Mapping[str, TypeScores]
    candidate_recall: float | None
    records: int
    confusions: tuple[Confusion, ...]

    def to_dict(self) -> dict[str, Any]:
        """The metrics as they stand in `metrics.json`."""
        fields = asdict(self)
        return {**fields, "f1_interval": list(self.f1_interval), "confusions": list(fields["confusions"])}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Metrics":
        nested = {
            "f1_interval": tuple(fields["f1_interval"]),
            "untyped": Scores(**fields["untyped"]),
            "per_type": {label: TypeScores(**scores) for label, scores in fields["per_type"].items()},
            "confusions": tuple(Confusion(**confusion) for confusion in fields["confusions"]),
        }
        return cls(**{**fields, **nested})


def measure(
    gold: Sequence[Record],
    predicted: Sequence[Sequence[Entity]],
    *,
    candidates: Sequence[Sequence[Entity]] | None = None,
    resamples: int = 1000,
    seed: int = 0,
) -> Metrics:
    """Score each record's predicted entities against its gold ones. A score with nothing to divide by is 0.

    `candidates` are the spans that the model considered. `f1_interval` is a 95% bootstrap interval over records.
    """
    for name, lists in (("predictions", predicted), ("candidates", candidates)):
        if lists is not None and len(lists) != len(gold):
            raise InputError(f"Expected {name} for each of {len(gold)} gold records, and found them for {len(lists)}.")
    if resamples < 1 or seed < 0:
        raise ConfigError(f"The bootstrap needs 1 resample or more and a seed from 0, not {resamples} and {seed}.")

    events: Counter[_Event] = Counter()
    outcomes: Counter[tuple[int, int]] = Counter()
    gold_ranges = predicted_ranges = shared_ranges = reachable = 0
    for index, (record, entities) in enumerate(zip(gold, predicted, strict=True)):
        wanted, found = _labels_by_range(record.entities), _labels_by_range(entities)
        own = list(_events(wanted, found))
        events.update(own)
        total = sum(label is not None for event in own for label in event)
        outcomes[sum(actual == guess for actual, guess in own), total] += 1
        gold_ranges += len(wanted)
        predicted_ranges += len(found)
        shared_ranges += len(wanted.keys() & found.keys())
        if candidates is not None:
            reachable += len(wanted.keys() & {(span.start, span.end) for span in candidates[index]})

    per_type = _per_type(events)
    types = per_type.values()
    overall = _scores(sum(t.gold for t in types), sum(t.predicted for t in types), sum(t.correct for t in types))
    untyped = _scores(gold_ranges, predicted_ranges, shared_ranges)
    order = sorted(events, key=lambda event: [(label is None, label or "") for label in event])
    return Metrics(
        **asdict(overall),
        f1_interval=_interval(outcomes, resamples, seed),
        untyped=Scores(untyped.precision, untyped.recall, untyped.f1),
        per_type=per_type,
        candidate_recall=None if candidates is None else _percent(reachable, gold_ranges),
        records=len(gold),
        confusions=tuple(Confusion(*event, events[event]) for event in order),
    )


def _labels_by_range(entities: Sequence[Entity]) -> _Labels:
    labels: _Labels = {}
    for entity in entities:
        labels.setdefault((entity.start, entity.end), set()).add(entity.label)
    return labels


def _events(wanted: _Labels, found: _Labels) -> Iterator[_Event]:
    """Pair the gold and predicted labels of each range, so that every entity is in exactly one pair."""
    for where in wanted.keys() | found.keys():
        actual, guessed = wanted.get(where, set()), found.get(where, set())
        yield from ((label, label) for label in actual & guessed)
        yield from zip_longest(sorted(actual - guessed), sorted(guessed - actual))


def _per_type(events: Counter[_Event]) -> dict[str, TypeScores]:
    gold: Counter[str | None] = Counter()
    predicted: Counter[str | None] = Counter()
    for (actual, guess), count in events.items():
        gold[actual] += count
        predicted[guess] += count
    labels = sorted(label for label in gold.keys() | predicted.keys() if label is not None)
    return {label: _scores(gold[label], predicted[label], events[label, label]) for label in labels}


def _scores(gold: int, predicted: int, correct: int) -> TypeScores:
    precision, recall = _percent(correct, predicted), _percent(correct, gold)
    return TypeScores(precision, recall, _percent(2 * correct, gold + predicted), gold, predicted, correct)


def _percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0


def _interval(outcomes: Counter[tuple[int, int]], resamples: int, seed: int) -> tuple[float, float]:
    """Bootstrap F1 from how many records had each pair of (correct, gold + predicted) counts.

    Records with the same pair are interchangeable, so one multinomial draw over the pairs resamples all records.
    """
    import numpy as np

    if not outcomes:
        return 0.0, 0.0
    pairs, records = sorted(outcomes), outcomes.total()
    draws = np.random.default_rng(seed).multinomial(records, [outcomes[pair] / records for pair in pairs], resamples)
    correct, total = (draws @ np.array(pairs)).T
    # A resample that holds no entity at all has no F1.
    f1 = 200 * correct[total > 0] / total[total > 0]
    low, high = np.percentile(f1, [2.5, 97.5]) if len(f1) else (0, 0)
    return float(low), float(high)
