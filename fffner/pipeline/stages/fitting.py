"""What the propose, sample and train stages share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fffner.datasets.folds import FoldInfo
from fffner.storage.tables import read_records
from fffner.training.fitting import Fitting, make_context


def fold_fitting(
    fold: Path, *, method: str, backbone: str | Path | None, settings: Mapping[str, Any], seed: int, warn: bool = False
) -> Fitting:
    """A method, with its settings as the user gave them, on the fold in that folder."""
    records = list(read_records(fold / "train.parquet"))
    known = FoldInfo.read(fold / "fold.json").label_names
    names = {entity.label: known.get(entity.label, entity.label) for record in records for entity in record.entities}
    source = None if backbone is None else str(backbone)
    return Fitting(make_context(method, source, settings, names, seed=seed, warn=warn, records=records), records)
