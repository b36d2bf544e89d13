"""From scored spans to entities."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from fffner.records import Entity

# For each character, the spans that hold it.
_Covering = dict[int, list[Entity]]


def resolve(spans: Iterable[Entity], threshold: float, *, nested: bool = False) -> list[Entity]:
    """Keep the spans that score `threshold` or more, best first, unless one overlaps a span already kept.

    With `nested`, a span may lie inside another; only crossing spans and repeats of a range are dropped.
    """
    likely = (span for span in spans if span.score is None or span.score >= threshold)
    return first_come(sorted(likely, key=lambda span: (-(span.score or 0), span.start, -span.end)), nested=nested)


def resolve_by_type(spans: Iterable[Entity], thresholds: Mapping[str, float], *, nested: bool = False) -> list[Entity]:
    """As `resolve`, with a threshold for every type.

    Overlaps are settled first, so one type's threshold never changes the entities of another.
    """
    winners = resolve(spans, min(thresholds.values(), default=0), nested=nested)
    return [span for span in winners if span.score is None or span.score >= thresholds[span.label]]


def first_come(spans: Iterable[Entity], *, nested: bool = False) -> list[Entity]:
    """Keep each span that is not in the way of an earlier one. The result is sorted by position."""
    kept: list[Entity] = []
    covering: _Covering = {}
    for span in spans:
        if _is_free(span, covering, nested):
            kept.append(span)
            _cover(span, covering)
    return sorted(kept, key=lambda span: (span.start, span.end))


def clear_of(winners: Sequence[Entity], spans: Iterable[Entity], *, nested: bool = False) -> Iterator[Entity]:
    """The spans that are not in the way of any of `winners`."""
    covering: _Covering = {}
    for winner in winners:
        _cover(winner, covering)
    return (span for span in spans if not winners or _is_free(span, covering, nested))


def _cover(span: Entity, covering: _Covering) -> None:
    for character in range(span.start, span.end):
        covering.setdefault(character, []).append(span)


def _is_free(span: Entity, covering: _Covering, nested: bool) -> bool:
    others = (other for character in range(span.start, span.end) for other in covering.get(character, ()))
    return not any(not nested or _clash(span, other) for other in others)


def _clash(one: Entity, other: Entity) -> bool:
    """Whether two overlapping spans cross or are the same range."""
    inside = other.start <= one.start and one.end <= other.end
    around = one.start <= other.start and other.end <= one.end
    return inside == around
