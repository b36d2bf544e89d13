"""The one record type. Offsets count code points, and every end is exclusive."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

Range = tuple[int, int]


@dataclass(frozen=True, order=True, slots=True)
class Entity:
    """A labelled span of a text.

    Attributes:
        start: The offset of its first character, in code points.
        end: The offset after its last character.
        label: Its type, such as "PER".
        text: Its characters: `record.text[start:end]`.
        score: The model's confidence, from 0 to 1. An annotation has None.
        page: The page of a PDF on which it starts, counted from 1. Other inputs have None.
    """

    start: int
    end: int
    label: str
    text: str
    score: float | None = None
    page: int | None = field(default=None, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The entity as it stands in fffner's JSON Lines."""
        fields = {"start": self.start, "end": self.end, "label": self.label, "text": self.text}
        optional = {"score": self.score, "page": self.page}
        return fields | {key: value for key, value in optional.items() if value is not None}


@dataclass(frozen=True, slots=True)
class Places:
    """Where the parts of a record stand in its file, if they have lines of their own.

    Attributes:
        starts: The offset at which each part of the text begins, such as a token, in order.
        parts: The place of each of those parts.
        spans: The place of each annotation that stands apart from its text.
    """

    starts: Sequence[int] = ()
    parts: Sequence[str] = ()
    spans: Mapping[Range, str] = field(default_factory=dict)

    def of(self, start: int, end: int) -> str:
        """The place of a span, or an empty string if it is not known."""
        index = bisect_right(self.starts, start)
        return self.spans.get((start, end)) or (self.parts[index - 1] if index else "")


@dataclass(frozen=True, slots=True)
class Record:
    """A text with its entities. Equality goes by `text`, `entities` and `words`.

    Attributes:
        text: The text, as it was given.
        entities: Its entities, sorted by position.
        words: The character range of each token if the input came as tokens, or None if fffner splits the text.
        source: The file that it was read from, such as "train.conll".
        place: Its place in that file, such as "line 12".
        meta: The other columns or keys of its row, such as an id or a date. Prediction passes them through.
        places: The places of its tokens and annotations, if it takes several lines of its file. They are not stored.
        pages: The offset at which each page of a PDF starts. If it is given, it sets each entity's `page`.
        markdown: Whether the text is Markdown. A model then reads it without its marks.

    Example:
        ```python
        record = fffner.Record("Tom left", (fffner.Entity(0, 3, "PER", "Tom"),), meta={"id": 7})
        print(record.to_dict())
        ```
    """

    text: str
    entities: tuple[Entity, ...] = ()
    words: tuple[Range, ...] | None = None
    source: str = field(default="", compare=False)
    place: str = field(default="", compare=False)
    meta: Mapping[str, Any] = field(default_factory=dict, compare=False)
    places: Places | None = field(default=None, compare=False, repr=False, kw_only=True)
    pages: tuple[int, ...] | None = field(default=None, compare=False)
    markdown: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if self.pages and self.entities:
            placed = tuple(replace(entity, page=bisect_right(self.pages, entity.start)) for entity in self.entities)
            object.__setattr__(self, "entities", placed)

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
