"""What the report is told about a run."""

from dataclasses import dataclass
from pathlib import Path

from fffner.paper.presets import ShotCount


@dataclass(frozen=True)
class RunFiles:
    """One system on one fold, and where its stages wrote. `error` is the message of a run that failed."""

    dataset: str
    method: str
    backbone: str
    shots: ShotCount
    fold: int
    variant: str
    data: Path
    validation: Path
    fold_folder: Path
    model: Path
    scores: Path
    evaluation: Path
    error: str | None = None
