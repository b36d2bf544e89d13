"""What `fffner check` finds, such as phrases that are annotated in one way here and in another there."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self, TypedDict

from fffner.datasets.mentions import complete_first_mentions, unlabelled_mentions
from fffner.records import Entity, Record
from fffner.text.sentences import OutOfReach, Reach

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
        place = record.places.of(span.start, span.end) if span and record.places else ""
        return cls(number, record.source, place or record.place, *fields)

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


class CheckResult(TypedDict):
    """What `fffner.check` returns, and `fffner check --json` prints.

    Attributes:
        records: The number of records.
        counts: For each type, the commonest first, its number of `entities` and of `records` that have one.
        out_of_reach: The `entities` that a model could not predict, their `share`, and their number by `causes`.
        warnings: The first few messages of each kind.
        findings: Every problem, with its `kind`, `message`, `record`, `source`, `place`, `start`, `end`, `label` and
            `text`. `other` is the place that it conflicts with, if there is one.
    """

    records: int
    counts: dict[str, dict[str, int]]
    out_of_reach: OutOfReach
    warnings: list[str]
    findings: list[dict[str, Any]]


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

    def to_dict(self) -> CheckResult:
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


def find_repeats(texts: Iterable[str | None]) -> dict[int, int]:
    """The index of each text that equals an earlier one, and the index of the first. Blank texts do not count."""
    first_at: dict[str, int] = {}
    repeats = {}
    for index, text in enumerate(texts):
        if text and not text.isspace() and (first := first_at.setdefault(text, index)) != index:
            repeats[index] = first
    return repeats


def two_types(entities: Iterable[Location]) -> Iterator[Finding]:
    """Each entity whose type is not the commonest for its text."""
    by_text: defaultdict[str | None, list[Location]] = defaultdict(list)
    for entity in entities:
        by_text[entity.text].append(entity)
    for alike in by_text.values():
        commonest = Counter(entity.label for entity in alike).most_common(1)[0][0]
        usual = next(entity for entity in alike if entity.label == commonest)
        for entity in alike:
            if entity.label != commonest:
                message = (
                    f"{quote(entity.text)} is labelled {quote(usual.label)} in {usual.where} and "
                    f"{quote(entity.label)} in {entity.where}. Unless the context decides, use one type."
                )
                yield Finding(TWO_TYPES, message, entity, usual)


def unlabelled(records: Sequence[Record]) -> Iterator[Finding]:
    """Each place outside every entity that holds the words of an entity elsewhere."""
    for (index, mention), (first, name) in unlabelled_mentions(records):
        if len(name.text) > 1:  # a single character recurs by chance
            here = replace(Location.of(index + 1, records[index], mention), label=None)
            other = Location.of(first + 1, records[first], name)
            message = (
                f"{quote(other.text)} is labelled {quote(other.label)} in {other.where} and unlabelled in "
                f"{here.where}. An entity left unlabelled teaches the model to miss it."
            )
            yield Finding(UNLABELLED, message, here, other)


def first_mentions(records: Sequence[Record]) -> Iterator[Finding]:
    """One finding if only the first mention of each name is labelled. It lies at the first mention that lacks one."""
    completion = complete_first_mentions(records)
    for index, mention in completion.added[:1]:
        yield Finding("first_mentions", completion.summary, Location.of(index + 1, records[index], mention))
