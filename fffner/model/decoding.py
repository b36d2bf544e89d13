"""From scored spans to entities."""

from collections.abc import Iterable

from fffner.records import Entity


def resolve(spans: Iterable[Entity], threshold: float, *, nested: bool = False) -> list[Entity]:
    """Keep the spans that score `threshold` or more, best first, unless one overlaps a span already kept.

    With `nested`, a span may lie inside another; only crossing spans and repeats of a range are dropped.
    """
    kept: list[Entity] = []
    covering: dict[int, list[Entity]] = {}
    likely = (span for span in spans if span.score is None or span.score >= threshold)
    for span in sorted(likely, key=lambda span: (-(span.score or 0), span.start, -span.end)):
        characters = range(span.start, span.end)
        rivals = (rival for character in characters for rival in covering.get(character, ()))
        if not any(not nested or _clash(span, rival) for rival in rivals):
            kept.append(span)
            for character in characters:
                covering.setdefault(character, []).append(span)
    return sorted(kept, key=lambda span: (span.start, span.end))


def _clash(one: Entity, other: Entity) -> bool:
    """Whether two overlapping spans cross or are the same range."""
    inside = other.start <= one.start and one.end <= other.end
    around = one.start <= other.start and other.end <= one.end
    return inside == around
