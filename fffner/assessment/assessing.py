"""From annotations and the options of `train` to their assessment."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fffner.assessment.cross_validation import cross_validate
from fffner.assessment.estimates import assess
from fffner.config.relabelling import Relabelling
from fffner.datasets.splits import labels_of
from fffner.evaluation.assessment import Assessment
from fffner.model.rules import Rule
from fffner.records import Record
from fffner.training.building import readable_names, relabelled_inputs
from fffner.training.fitting import make_context

logger = logging.getLogger(__name__)


class Assessed(NamedTuple):
    """`records` are the annotations after renames and drops, to which the suspects refer."""

    records: list[Record]
    assessment: Assessment


def assess_annotations(
    records: Sequence[Record],
    *,
    rules: Sequence[Rule],
    relabelling: Relabelling,
    method: str,
    backbone: str | None,
    settings: Mapping[str, Any],
    seed: int,
    device: str | None,
) -> Assessed:
    gold, changes = relabelled_inputs(records, rules, relabelling)
    annotated, rules = set(labels_of(gold)), changes.rules or ()
    if unjudged := sorted({rule.label for rule in rules} - annotated):
        logger.warning("No %s is annotated, so those rules cannot be judged and are left out.", ", ".join(unjudged))
    context = make_context(method, backbone, settings, readable_names(gold, {}), seed=seed, device=device, records=gold)
    validation = cross_validate(context, gold, [rule for rule in rules if rule.label in annotated])
    return Assessed(gold, assess(method, gold, validation))
