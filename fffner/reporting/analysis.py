"""Where a system goes wrong: by type, by confusion, and in excerpts of the text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from fffner.evaluation import Metrics, Mistake, TypeScores, find_mistakes
from fffner.records import Entity, Record

_CONTEXT = 70
_LONGEST_STRETCH = 240
_LARGEST_MATRIX = 8
_LISTED_CONFUSIONS = 15
_KINDS = {
    "wrong type": "the right range with another type",
    "wrong boundary": "a prediction overlaps a gold entity without matching its range",
    "missed": "a gold entity with no prediction of its own",
    "spurious": "a prediction with no gold entity of its own",
}


@dataclass(frozen=True)
class Line:
    """An excerpt, cut in three at the edges of one entity."""

    before: str
    inside: str
    after: str
    entity: Entity


@dataclass(frozen=True)
class Example:
    where: str
    gold: Line | None
    predicted: Line | None


@dataclass
class Mistakes:
    """All the mistakes of one kind, and excerpts of the first."""

    meaning: str
    count: int = 0
    examples: list[Example] = field(default_factory=list)


@dataclass(frozen=True)
class Confusions:
    """Counts by (gold, predicted) type, where None is no entity. `labels` is empty if a matrix would be too wide."""

    counts: Counter[tuple[str | None, str | None]]
    labels: list[str | None]
    commonest: list[tuple[str | None, str | None, int]]


def collect_mistakes(gold: Iterable[Record], predicted: Iterable[Sequence[Entity]], cap: int) -> dict[str, Mistakes]:
    """Count the mistakes of each kind, and keep excerpts of the first `cap`."""
    kinds = {kind: Mistakes(meaning) for kind, meaning in _KINDS.items()}
    for record, entities in zip(gold, predicted, strict=True):
        for mistake in find_mistakes(record.entities, entities):
            kind = kinds[mistake.kind]
            kind.count += 1
            if kind.count <= cap:
                lines = _line(record, mistake, mistake.gold), _line(record, mistake, mistake.predicted)
                kind.examples.append(Example(record.where if record.source or record.place else "", *lines))
    return {name: kind for name, kind in kinds.items() if kind.count}


def pool_confusions(folds: Iterable[Metrics]) -> Confusions:
    counts: Counter[tuple[str | None, str | None]] = Counter()
    for metrics in folds:
        counts.update({(confusion.actual, confusion.predicted): confusion.count for confusion in metrics.confusions})
    labels = sorted({label for pair in counts for label in pair if label is not None})
    wrong = [(actual, guess, count) for (actual, guess), count in counts.most_common() if actual != guess]
    return Confusions(counts, [*labels, None] if len(labels) <= _LARGEST_MATRIX else [], wrong[:_LISTED_CONFUSIONS])


def pool_types(folds: Iterable[Metrics]) -> dict[str, TypeScores]:
    """Each type's mean scores over the folds in which it occurs or is predicted, and its summed counts."""
    by_label: dict[str, list[TypeScores]] = {}
    for metrics in folds:
        for label, scores in metrics.per_type.items():
            by_label.setdefault(label, []).append(scores)
    return {
        label: TypeScores(
            precision=fmean(scores.precision for scores in own),
            recall=fmean(scores.recall for scores in own),
            f1=fmean(scores.f1 for scores in own),
            gold=sum(scores.gold for scores in own),
            predicted=sum(scores.predicted for scores in own),
            correct=sum(scores.correct for scores in own),
        )
        for label, own in sorted(by_label.items())
    }


def _line(record: Record, mistake: Mistake, entity: Entity | None) -> Line | None:
    if entity is None:
        return None
    text, (start, end) = record.text, mistake.extent
    start, end = max(0, start - _CONTEXT), end + _CONTEXT
    before = ("…" if start else "") + text[start : entity.start]
    after = text[entity.end : end] + ("…" if end < len(text) else "")
    return Line(_shorten(before), _shorten(text[entity.start : entity.end]), _shorten(after), entity)


def _shorten(text: str) -> str:
    half = _LONGEST_STRETCH // 2
    return text if len(text) <= _LONGEST_STRETCH else f"{text[:half]} … {text[-half:]}"
