"""Where a system goes wrong: by type, by confusion, and in excerpts of the text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field

import polars as pl

from fffner.evaluation.metrics import Metrics, Mistake, TypeScores, find_mistakes
from fffner.evaluation.results import Assessment
from fffner.records import Entity, Record

_CONTEXT_CHARACTERS = 70
_LONGEST_EXCERPT = 240
_LARGEST_MATRIX = 8
_LISTED_CONFUSIONS = 15
_KINDS = {
    "wrong type": "the right range with another type",
    "wrong boundary": "a prediction overlaps a gold entity without matching its range",
    "missed": "a gold entity with no prediction of its own",
    "spurious": "a prediction with no gold entity of its own",
}


@dataclass(frozen=True)
class Excerpt:
    """The text before, inside and after one entity."""

    before: str
    inside: str
    after: str
    entity: Entity


@dataclass(frozen=True)
class MistakeExample:
    where: str
    gold: Excerpt | None
    predicted: Excerpt | None


@dataclass
class Mistakes:
    """All the mistakes of one kind, and excerpts of the first."""

    meaning: str
    count: int = 0
    examples: list[MistakeExample] = field(default_factory=list)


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
                excerpts = excerpt(record, mistake, mistake.gold), excerpt(record, mistake, mistake.predicted)
                kind.examples.append(MistakeExample(record.where if record.source or record.place else "", *excerpts))
    return {name: kind for name, kind in kinds.items() if kind.count}


def pool_confusions(folds: Iterable[Metrics | Assessment]) -> Confusions:
    """The folds' confusions, summed for each pair of types."""
    rows = [asdict(confusion) for metrics in folds for confusion in metrics.confusions]
    pooled = (
        pl.DataFrame(rows, schema={"actual": pl.String, "predicted": pl.String, "count": pl.Int64})
        .group_by("actual", "predicted", maintain_order=True)
        .sum()
        .sort("count", descending=True, maintain_order=True)
    )
    labels = sorted({*pooled["actual"], *pooled["predicted"]} - {None})
    return Confusions(
        counts=Counter({(actual, predicted): count for actual, predicted, count in pooled.rows()}),
        labels=[*labels, None] if len(labels) <= _LARGEST_MATRIX else [],
        commonest=pooled.filter(pl.col("actual").ne_missing(pl.col("predicted"))).head(_LISTED_CONFUSIONS).rows(),
    )


def pool_types(folds: Iterable[Metrics]) -> dict[str, TypeScores]:
    """Each type's mean scores over the folds in which it occurs or is predicted, and its summed counts."""
    rows = [{"label": label, **asdict(scores)} for metrics in folds for label, scores in metrics.per_type.items()]
    shares = dict.fromkeys(("precision", "recall", "f1"), pl.Float64)
    counts = dict.fromkeys(("gold", "predicted", "correct"), pl.Int64)
    pooled = (
        pl.DataFrame(rows, schema={"label": pl.String, **shares, **counts})
        .group_by("label")
        .agg(pl.mean(*shares), pl.sum(*counts))
        .sort("label")
    )
    return {label: TypeScores(*scores) for label, *scores in pooled.rows()}


def excerpt(record: Record, mistake: Mistake, entity: Entity | None) -> Excerpt | None:
    """One of the mistake's entities, in the text around both."""
    if entity is None:
        return None
    text, (start, end) = record.text, mistake.extent
    start, end = max(0, start - _CONTEXT_CHARACTERS), end + _CONTEXT_CHARACTERS
    before = ("…" if start else "") + text[start : entity.start]
    after = text[entity.end : end] + ("…" if end < len(text) else "")
    return Excerpt(_shorten(before), _shorten(text[entity.start : entity.end]), _shorten(after), entity)


def _shorten(text: str) -> str:
    half = _LONGEST_EXCERPT // 2
    return text if len(text) <= _LONGEST_EXCERPT else f"{text[:half]} … {text[-half:]}"
