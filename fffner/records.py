"""The one record type. Offsets count code points, and every end is exclusive."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Range = tuple[int, int]


@dataclass(frozen=True, order=True, slots=True)
class Entity:
    """A labelled stretch of a text: `text[start:end]`. Only predictions have a score, from 0 to 1."""

    start: int
    end: int
    label: str
    text: str
    score: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """The entity as it stands in fffner's JSON Lines."""
        fields = {"start": self.start, "end": self.end, "label": self.label, "text": self.text}
        return fields if self.score is None else {**fields, "score": self.score}


@dataclass(frozen=True, slots=True)
class Record:
    """A text with its entities, sorted by position.

    `words` holds character ranges where the input came as tokens, and is None where fffner splits the text itself.
    `source` and `place` say where it was read, for messages: "train.conll" and "line 12".
    `meta` holds the other columns or keys of its row, such as an id or a date, as JSON values. Equality ignores it.
    """

    text: str
    entities: tuple[Entity, ...] = ()
    words: tuple[Range, ...] | None = None
    source: str = field(default="", compare=False)
    place: str = field(default="", compare=False)
    meta: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @property
    def where(self) -> str:
        """The file and place for a message, such as "train.conll, line 12"."""
        return ", ".join(part for part in (self.source, self.place) if part) or "the input"

    def to_dict(self) -> dict[str, Any]:
        """The record as it stands in fffner's JSON Lines."""
        fields: dict[str, Any] = {"text": self.text, "entities": [entity.to_dict() for entity in self.entities]}
        if self.words is not None:
            fields["words"] = [list(word) for word in self.words]
        if self.meta:
            fields["meta"] = dict(self.meta)
        return fields
