"""What users can change about entity types without training: `--rename`, `--drop` and `--threshold`."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from numbers import Real
from typing import Any, Self

from fffner.config.base import unknown
from fffner.errors import UNPRINTABLE, ConfigError
from fffner.records import Entity, Record

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Relabelling:
    """`changes` maps a type to its new name, or to None if it is dropped.

    All changes happen at once: two types can swap names, and two that get one name are merged.
    """

    changes: Mapping[str, str | None] = field(default_factory=dict)

    @classmethod
    def parse(cls, renames: Iterable[str] | None, drops: Iterable[str] | None) -> Self:
        """From the values of `--rename` and `--drop`."""
        return cls.of(parse_renames(renames), drops)

    @classmethod
    def of(cls, rename: Mapping[str, str] | None, drop: str | Iterable[str] | None) -> Self:
        """From Python's arguments or a workspace's parameters."""
        if not isinstance(rename, Mapping | None) or not isinstance(drop, Iterable | None):
            raise ConfigError("Expected rename={'OLD': 'NEW'} and drop=['TYPE'].")
        changes: dict[str, str | None] = {}
        for old, new in (rename or {}).items():
            if not isinstance(old, str) or not is_type_name(new):
                raise ConfigError(f"Cannot rename {old!r} to {new!r}: a type's name is one line of text.")
            changes[old] = new.strip()
        for label in [drop] if isinstance(drop, str) else drop or ():
            if not isinstance(label, str):
                raise ConfigError(f"Cannot drop {label!r}: a type's name is text.")
            if changes.get(label):
                raise ConfigError(f"The type '{label}' is both renamed and dropped. Choose one.")
            changes[label] = None
        return cls(changes)

    def __bool__(self) -> bool:
        return bool(self.changes)

    def name(self, label: str) -> str | None:
        """What a type is called afterwards. None if it is dropped."""
        return self.changes.get(label, label)

    def names(self, labels: Iterable[str]) -> list[str]:
        """The types that are left afterwards, sorted."""
        return sorted({name for name in map(self.name, labels) if name is not None})

    def check(self, labels: Collection[str]) -> None:
        """Raise `ConfigError` if a type to rename or drop is not among `labels`."""
        for old, new in self.changes.items():
            if old not in labels:
                raise ConfigError(f"Cannot {'rename' if new else 'drop'}: {unknown('type', old, sorted(labels))}")

    def check_batch(self, labels: Collection[str]) -> None:
        """As `check`, for annotations, which may be a batch that lacks a type. That gets only a warning.

        It is still an error if they have a type that is one slip of the keyboard away, and that no change names.
        """
        others = sorted(set(labels) - {*self.changes, *self.changes.values()})
        for old, new in self.changes.items():
            if old in labels:
                continue
            verb = "rename" if new else "drop"
            if meant := next((label for label in others if _is_slip(old, label)), None):
                raise ConfigError(
                    f"Cannot {verb}: {unknown('type', old, [meant])} If both are right, add --rename {meant}={meant}."
                )
            present = f" Its types are {', '.join(sorted(labels))}." if labels else ""
            logger.warning("The input has no type '%s' to %s.%s", old, verb, present)

    def entities(self, entities: Iterable[Entity]) -> tuple[Entity, ...]:
        """The entities under their new names, sorted. Two that a merge makes equal become one."""
        renamed = (replace(entity, label=name) for entity in entities if (name := self.name(entity.label)) is not None)
        return tuple(sorted(dict.fromkeys(renamed), key=lambda entity: (entity.start, entity.end, entity.label)))

    def record(self, record: Record) -> Record:
        return replace(record, entities=self.entities(record.entities)) if self else record

    def apply(self, records: Iterable[Record]) -> Iterator[Record]:
        """Stream the changed records. After the last, `check_batch` looks at their types."""
        labels: set[str] = set()
        for record in records:
            labels.update(entity.label for entity in record.entities)
            yield self.record(record)
        self.check_batch(labels)

    def keeping(self, labels: Collection[str]) -> "Relabelling":
        """A copy that drops none of `labels`."""
        return Relabelling({old: new for old, new in self.changes.items() if new is not None or old not in labels})

    def then(self, later: "Relabelling", labels: Iterable[str]) -> "Relabelling":
        """One relabelling that changes `labels` as this one followed by `later` does."""
        names = {label: None if (name := self.name(label)) is None else later.name(name) for label in sorted(labels)}
        return Relabelling({label: name for label, name in names.items() if name != label})


def _is_slip(one: str, other: str) -> bool:
    """Whether two names differ only in case, or by one letter that is added, changed or swapped with the next."""
    one, other = one.casefold(), other.casefold()
    same = len(list(takewhile(bool, map(str.__eq__, one, other))))
    one, other = one[same:], other[same:]
    if any(map(str.isdigit, one[:1] + other[:1])):  # LEVEL1 and LEVEL2 are two types
        return False
    is_swap = one[:2] == other[1::-1] and one[2:] == other[2:]
    return one == other or (
        same + min(len(one), len(other)) > 1 and (is_swap or one[1:] in (other, other[1:]) or one == other[1:])
    )


def parse_renames(pairs: Iterable[str] | None) -> dict[str, str]:
    """Turn ["PER=PERSON"] into {"PER": "PERSON"}."""
    renames: dict[str, str] = {}
    for pair in pairs or ():
        old, _, new = map(str.strip, pair.partition("="))
        if not old or not new:
            raise ConfigError(f"--rename takes OLD=NEW, such as PER=PERSON, found '{pair}'. --drop leaves a type out.")
        if renames.setdefault(old, new) != new:
            raise ConfigError(f"The type '{old}' is renamed to both '{renames[old]}' and '{new}'. Choose one.")
    return renames


def is_type_name(name: object) -> bool:
    return isinstance(name, str) and bool(name.strip()) and "\n" not in name and not UNPRINTABLE.search(name)


@dataclass(frozen=True)
class Thresholds:
    """`general` applies to each type that is not in `by_type`. If it is None, those types keep their thresholds."""

    general: float | None = None
    by_type: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def parse(cls, values: Iterable[str] | None) -> Self:
        """From the values of `--threshold`: "0.4" or "PER=0.4"."""
        general, by_type = None, {}
        for value in values or ():
            label, equals, text = value.rpartition("=")
            try:
                number = _checked_threshold(float(text), label)
            except ValueError:
                raise ConfigError(f"Expected a number from 0 to 1, or TYPE=NUMBER, found '{value}'.") from None
            if equals:
                by_type[label.strip()] = number
            else:
                general = number
        return cls(general, by_type)

    @classmethod
    def of(cls, threshold: "Threshold") -> "Thresholds":
        """From Python's argument or a workspace's parameter."""
        if isinstance(threshold, Thresholds):
            return threshold
        if isinstance(threshold, Mapping):
            return cls(None, {str(label): _checked_threshold(value, label) for label, value in threshold.items()})
        return cls(None if threshold is None else _checked_threshold(threshold))

    def __bool__(self) -> bool:
        return self.general is not None or bool(self.by_type)

    def for_types(self, labels: Collection[str]) -> dict[str, float]:
        """The threshold of each of `labels` that gets one. Raises `ConfigError` if another type is named."""
        if others := [label for label in self.by_type if label not in labels]:
            raise ConfigError(f"In the thresholds: {unknown('type', others[0], labels)}")
        return ({} if self.general is None else dict.fromkeys(labels, self.general)) | dict(self.by_type)


Threshold = float | Mapping[str, float] | Thresholds | None


def _checked_threshold(value: Any, label: str = "") -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ConfigError(
            f"The threshold{f' of {label}' if label else ''} must be a number from 0 to 1, found {value!r}."
        )
    return float(value)
