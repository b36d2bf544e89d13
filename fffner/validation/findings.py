"""What `fffner check` finds: every problem as data, and a short list of them as sentences."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from fffner.records import Entity, Record
from fffner.text.reach import Reach

_WARNINGS_OF_A_KIND = 5
LONGEST_QUOTE = 60
# The readers' notes are few, and each is about something else.
READING = "reading"
# Of these kinds, the warnings name each phrase once, however often it occurs.
TWO_TYPES, UNLABELLED = "two_types", "unlabelled"


@dataclass(frozen=True)
class Location:
    """A record, counted from 1, with its file and place; and a span of its text. What does not apply is None."""

    record: int | None = None
    source: str | None = None
    place: str | None = None
    start: int | None = None
    end: int | None = None
    label: str | None = None
    text: str | None = None

    @classmethod
    def of(cls, number: int, record: Record, span: Entity | None = None) -> Self:
        fields = (span.start, span.end, span.label, span.text) if span else ()
        return cls(number, record.source, record.place, *fields)

    @property
    def where(self) -> str:
        return Record("", source=self.source or "", place=self.place or "").where


@dataclass(frozen=True)
class Finding:
    """One problem, at one location. `other` is what it clashes with, such as the first of two equal texts."""

    kind: str
    message: str
    location: Location = Location()
    other: Location | None = None

    def to_dict(self) -> dict[str, Any]:
        other = self.other and asdict(self.other)
        return {"kind": self.kind, **asdict(self.location), "other": other, "message": self.message}


@dataclass(frozen=True)
class TypeCount:
    entities: int
    records: int


@dataclass(frozen=True)
class Findings:
    """`counts` has the commonest type first. `findings` is complete, and grouped by kind."""

    records: int
    counts: dict[str, TypeCount]
    findings: list[Finding]
    # The entities that a model trained on the records could not predict in them.
    reach: Reach = field(default_factory=Reach)

    @property
    def warnings(self) -> list[str]:
        """The first few messages of each kind, and how many findings they leave out."""
        by_kind: defaultdict[str, list[Finding]] = defaultdict(list)
        for finding in self.findings:
            by_kind[finding.kind].append(finding)
        warnings = []
        for kind, findings in by_kind.items():
            shown = _different_messages(findings)[: None if kind == READING else _WARNINGS_OF_A_KIND]
            if hidden := len(findings) - len(shown):
                shown[-1] += f" ({hidden:,} more of this kind.)"
            warnings += shown
        return warnings

    def to_dict(self) -> dict[str, Any]:
        return {
            "records": self.records,
            "counts": {label: asdict(count) for label, count in self.counts.items()},
            "out_of_reach": self.reach.to_dict(),
            "warnings": self.warnings,
            "findings": [finding.to_dict() for finding in self.findings],
        }


def quote(text: str | None) -> str:
    """The user's text, short enough for a message."""
    return repr(text if text is None or len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "…")


def _different_messages(findings: Iterable[Finding]) -> list[str]:
    first: dict[str | None, str] = {}
    for finding in findings:
        subject = finding.location.text if finding.kind in (TWO_TYPES, UNLABELLED) else finding.message
        first.setdefault(subject, finding.message)
    return list(first.values())
