"""Finds the annotated entities that no prediction can give, because of how their text is split."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from fffner.records import Entity, Record
from fffner.text.sentences import Sentence

Obstacle = Literal["word", "sentence", "line", "window"]
OBSTACLES: dict[Obstacle, str] = {
    "word": "with an edge inside a word",
    "sentence": "across what is taken for a sentence's end",
    "line": "across a line break",
    "window": "too long for the overlap of two windows",
}


@dataclass(frozen=True)
class Reach:
    """Of so many annotated `entities`, how many each obstacle puts out of reach."""

    entities: int = 0
    obstacles: Mapping[Obstacle, int] = field(default_factory=dict)

    @property
    def out_of_reach(self) -> int:
        return sum(self.obstacles.values())

    @property
    def share(self) -> float:
        """In per cent."""
        return 100 * self.out_of_reach / max(1, self.entities)

    @property
    def summary(self) -> str:
        """A sentence for the user."""
        if not self.out_of_reach:
            return "Splitting puts no entity out of reach."
        causes = ", ".join(
            f"{self.obstacles[name]:,} {OBSTACLES[name]}" for name in OBSTACLES if name in self.obstacles
        )
        count = f"{self.out_of_reach:,} of {self.entities:,} entities ({self.share:.1f}%)"
        return f"Splitting puts {count} out of reach, so they cannot be predicted: {causes}."

    def to_dict(self) -> dict[str, Any]:
        causes = {name: self.obstacles.get(name, 0) for name in OBSTACLES}
        return {"entities": self.out_of_reach, "share": self.share, "causes": causes}


def out_of_reach(record: Record, sentences: Iterable[Sentence]) -> Iterator[tuple[Entity, Obstacle]]:
    """Each of the record's entities that none of its `prediction_sentences` can give, with the reason."""
    if not record.entities:
        return
    windows = list(sentences)
    firsts, lasts = [window.ranges[0][0] for window in windows], [window.ranges[-1][1] for window in windows]
    starts, ends = ({word[side] for window in windows for word in window.ranges} for side in (0, 1))
    # Only the windows of one sentence overlap.
    sentence_starts = [first for first, last in zip(firsts[1:], lasts, strict=False) if first >= last]
    for entity in record.entities:
        holders = windows[bisect_left(lasts, entity.end) : bisect_right(firsts, entity.start)]
        spans = [(w, bisect_left(w.ranges, (entity.start,)), bisect_left(w.ranges, (entity.end,))) for w in holders]
        if entity.start not in starts or entity.end not in ends:
            yield entity, "word"
        elif bisect_right(sentence_starts, entity.start) < bisect_left(sentence_starts, entity.end):
            yield entity, "sentence"
        elif not any(window.owns(start, end) for window, start, end in spans):
            fenced = (span for span in spans if not span[0].entities_cross_lines)
            crosses = any(start <= word < end for window, start, end in fenced for word in window.line_breaks)
            yield entity, "line" if crosses else "window"
