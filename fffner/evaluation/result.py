"""All that `fffner evaluate` finds out about a model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from fffner.evaluation.calibration import Calibration
from fffner.evaluation.curves import Curve
from fffner.evaluation.metrics import Metrics
from fffner.evaluation.picking import Picked
from fffner.records import Entity, Record
from fffner.text.reach import Reach


@dataclass(frozen=True)
class Evaluation:
    """`predicted`, `metrics` and `calibration` are at `thresholds`, whatever was picked."""

    gold: Sequence[Record]
    predicted: Sequence[Sequence[Entity]]
    metrics: Metrics
    thresholds: dict[str, float]
    curve: Curve
    type_curves: dict[str, Curve]
    calibration: Calibration
    picked: Picked | None
    # How many of the records the model was trained on. None if neither its annotations nor their hashes are at hand.
    trained_on: int | None
    warnings: list[str]
    # The gold entities that the model's splitting keeps it from predicting.
    reach: Reach = field(default_factory=Reach)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: the keys of the pipeline's `metrics.json`, and more."""
        per_type = {label: list(map(asdict, curve.points())) for label, curve in self.type_curves.items()}
        return {
            **self.metrics.to_dict(),
            "thresholds": self.thresholds,
            "trained_on": self.trained_on,
            "out_of_reach": self.reach.to_dict(),
            "warnings": self.warnings,
            "picked": self.picked and asdict(self.picked),
            "calibration": asdict(self.calibration),
            "curves": {"all": list(map(asdict, self.curve.points())), "per_type": per_type},
        }
