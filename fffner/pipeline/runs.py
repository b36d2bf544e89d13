"""Which runs the parameters ask for."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal

from fffner.config.base import unknown
from fffner.datasets.paper import PRESETS
from fffner.errors import ConfigError
from fffner.pipeline.params import DEFAULT_BACKBONE, Params


@dataclass(frozen=True)
class Run:
    """One method on one fold. `variant` names `settings`, a preset's changes to the method's settings.

    With a `student` backbone, it is the student that this run's model teaches.
    """

    dataset: str
    method: str = ""
    backbone: str = DEFAULT_BACKBONE
    shots: int | Literal["full"] = 5
    fold: int = 0
    variant: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict, compare=False)
    student: str = ""

    @property
    def folder_names(self) -> dict[str, object]:
        """Each axis as it stands in a path."""
        return {
            "dataset": self.dataset,
            "method": "+".join(filter(None, (self.method, self.variant))),
            "backbone": self.backbone.lstrip("/"),
            "shots": self.shots,
            "fold": self.fold,
            "student": self.student.lstrip("/"),
        }

    def describe(self, axes: Container[str]) -> str:
        phrases = {
            "dataset": self.dataset,
            "method": f"{self.method} {self.variant}".strip(),
            "student": self.student and f"with the {self.student} student",
            "backbone": f"{self.backbone} backbone",
            "shots": f"{self.shots} shots",
            "fold": f"fold {self.fold}",
        }
        return ", ".join(phrase for axis, phrase in phrases.items() if phrase and axis in axes)

    def __str__(self) -> str:
        return self.describe(self.folder_names)


def list_runs(params: Params, preset: str | None = None) -> list[Run]:
    if preset is None:
        axes = params.run
        combinations = product(axes.datasets, axes.methods, axes.backbones, axes.shots, axes.folds)
        return [Run(*values, student=student) for values in combinations for student in ("", *params.distill.students)]
    if preset not in PRESETS:
        raise ConfigError(unknown("preset", preset, PRESETS))
    only = params.presets
    runs = [
        Run(cell.dataset, cell.method, cell.backbone, cell.shots, fold, cell.variant, cell.settings)
        for cell in PRESETS[preset].cells
        if cell.dataset in (only.datasets or [cell.dataset]) and cell.method in (only.methods or [cell.method])
        if cell.backbone in (only.backbones or [cell.backbone]) and cell.shots in (only.shots or [cell.shots])
        # The full training set is the same in every fold.
        for fold in only.folds[: 1 if cell.shots == "full" else None]
    ]
    if not runs:
        raise ConfigError(f"No cell of {preset} has the data sets, methods, backbones and shots that were chosen.")
    return runs


def choice(preset: str | None, **axes: Any) -> dict[str, Any]:
    """Flags or flow parameters as changes to the params. With a preset they pick among its cells."""
    return {"run" if preset is None else "presets": {axis: values for axis, values in axes.items() if values}}
