"""Thresholds as users give them: one number for every type, or one for each type named."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

from fffner.config.base import unknown
from fffner.errors import ConfigError


@dataclass(frozen=True)
class Thresholds:
    """`general` holds for each type that `by_type` does not name. If it is None, those types keep what they have."""

    general: float | None = None
    by_type: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def parse(cls, values: Iterable[str] | None) -> Self:
        """From the values of `--threshold`: "0.4" or "PER=0.4"."""
        general, by_type = None, {}
        for value in values or ():
            label, equals, text = value.rpartition("=")
            try:
                number = _checked(float(text), label)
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
            return cls(None, {str(label): _checked(value, label) for label, value in threshold.items()})
        return cls(None if threshold is None else _checked(threshold))

    def __bool__(self) -> bool:
        return self.general is not None or bool(self.by_type)

    def for_types(self, labels: Collection[str]) -> dict[str, float]:
        """The threshold of each of `labels` that gets one. Raises `ConfigError` if another type is named."""
        if strays := [label for label in self.by_type if label not in labels]:
            raise ConfigError(f"In the thresholds: {unknown('type', strays[0], labels)}")
        return ({} if self.general is None else dict.fromkeys(labels, self.general)) | dict(self.by_type)


Threshold = float | Mapping[str, float] | Thresholds | None


def _checked(value: Any, label: str = "") -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ConfigError(
            f"The threshold{f' of {label}' if label else ''} must be a number from 0 to 1, found {value!r}."
        )
    return float(value)
