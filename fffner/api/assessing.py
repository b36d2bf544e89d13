"""`fffner.assess`."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from fffner.api.inputs import Annotations, annotated_records
from fffner.assessment.assessing import assess_annotations
from fffner.config.relabelling import Relabelling
from fffner.formats import ReadOptions
from fffner.model.rule_files import RuleSources, read_rules
from fffner.training.fitting import with_flags


def assess(
    data: Annotations,
    *,
    rules: RuleSources | None = None,
    rename: Mapping[str, str] | None = None,
    drop: Iterable[str] | None = None,
    method: str = "probe",
    recipe: str | None = None,
    language: str | None = None,
    backbone: str | PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    tag_names: Sequence[str] | None = None,
    input_format: str | None = None,
    encoding: str | None = None,
    text_column: str | None = None,
    seed: int = 0,
    device: str | None = None,
) -> dict[str, Any]:
    """Say how good a model of these annotations would be, by cross-validation. It needs no test set.

    The arguments and errors are those of `train`. A method that fine-tunes takes about seven times as long as training.

    Returns:
        What `fffner assess --json` prints: `summary`, `f1`, `f1_interval`, `per_type`, `suspects` and more.
    """
    reading = ReadOptions(format=input_format, encoding=encoding, text_column=text_column)
    assessed = assess_annotations(
        annotated_records(data, "assess", tag_names, reading),
        rules=[] if rules is None else read_rules(rules),
        relabelling=Relabelling.of(rename, drop),
        method=method,
        backbone=None if backbone is None else str(backbone),
        settings=with_flags(settings or {}, recipe, language),
        seed=seed,
        device=device,
    )
    return assessed.assessment.model_dump(mode="json")
