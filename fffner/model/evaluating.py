"""Measures a model on annotated records, in one pass."""

import logging
from collections import Counter
from collections.abc import Sequence

from fffner.config.relabelling import Relabelling
from fffner.config.thresholds import Threshold
from fffner.datasets.splits import labels_of
from fffner.errors import ModelError
from fffner.evaluation import Metrics, measure
from fffner.evaluation.calibration import measure_calibration
from fffner.evaluation.curves import curves, outcomes_of
from fffner.evaluation.picking import Goal, pick_thresholds
from fffner.evaluation.result import Evaluation
from fffner.model.decoding import resolve, resolve_by_type
from fffner.model.recogniser import Recogniser
from fffner.progress import counted
from fffner.records import Record
from fffner.text.identity import text_key
from fffner.text.reach import Obstacle, Reach, out_of_reach

logger = logging.getLogger(__name__)


def evaluate_model(
    model: Recogniser,
    records: Sequence[Record],
    *,
    threshold: Threshold = None,
    nested: bool = False,
    goal: Goal | None = None,
) -> Evaluation:
    """With a `goal`, also pick thresholds for it. The result's warnings are logged before the model runs."""
    thresholds, gold = model.thresholds(threshold), model.with_present_names(records)
    seen = _trained_on(model, gold)
    warnings = _warnings(model, gold, seen or [])
    for warning in warnings:
        logger.warning("%s", warning)

    unfiltered, predicted, learned, at_gold_ranges = [], [], [], []
    obstacles: Counter[Obstacle] = Counter()
    for record, scored in zip(
        gold, counted("Predicting", model.candidates(gold, nested=nested), len(gold)), strict=True
    ):
        unfiltered.append(resolve(scored.entities, 0, nested=nested))
        predicted.append(resolve_by_type(unfiltered[-1], thresholds, nested=nested))
        # A rule's score of 1 is no estimate, so its matches say nothing about calibration.
        matches = set(model.matcher.find(record, nested=nested))
        learned.append([entity for entity in predicted[-1] if entity not in matches])
        wanted = {(entity.start, entity.end) for entity in record.entities}
        at_gold_ranges.append([span for span in scored.entities if (span.start, span.end) in wanted])
        if model.method is not None:  # rules need no sentences, so what they match is within reach
            matched = {(match.start, match.end) for match in matches}
            lost = out_of_reach(record, model.sentences(record))
            obstacles.update(obstacle for entity, obstacle in lost if (entity.start, entity.end) not in matched)

    proposes = model.method is not None and model.method.judges_spans
    curve, type_curves = curves(gold, unfiltered)
    adjustable = {label: thresholds[label] for label in model.manifest.learned_labels}
    return Evaluation(
        gold=gold,
        predicted=predicted,
        metrics=measure(gold, predicted, candidates=at_gold_ranges if proposes else None),
        thresholds=thresholds,
        curve=curve,
        type_curves=type_curves,
        calibration=measure_calibration(outcomes_of(gold, learned)),
        picked=pick_thresholds(type_curves, adjustable, goal) if goal else None,
        trained_on=None if seen is None else len(seen),
        warnings=warnings,
        reach=Reach(sum(len(record.entities) for record in gold), obstacles),
    )


def held_out_metrics(model: Recogniser, gold: Sequence[Record], names: Relabelling | None = None) -> Metrics:
    """The scores that judge a model. `names` takes its types to those of `gold`.

    A type that only rules find is left out if `gold` has none of it: it was not annotated, so it cannot be judged.
    """
    names = names or Relabelling()
    judged = {*names.names(model.manifest.learned_labels), *labels_of(gold)}
    predicted = (names.entities(record.entities) for record in model.predict(gold))
    return measure(gold, [[entity for entity in found if entity.label in judged] for found in predicted], resamples=1)


def _trained_on(model: Recogniser, gold: Sequence[Record]) -> list[Record] | None:
    """The gold records whose text is among the model's annotations. None if those cannot be read."""
    try:
        known = {text_key(record.text) for record in model.annotations if record.text.strip()}
    except ModelError:
        return None
    return [record for record in gold if text_key(record.text) in known] if known or model.method is None else None


def _warnings(model: Recogniser, gold: Sequence[Record], seen: Sequence[Record]) -> list[str]:
    warnings, annotated = [], set(labels_of(gold))
    if unknown := sorted(annotated - set(model.labels)):
        warnings.append(f"The model was not trained on {', '.join(unknown)}; those entities count as missed.")
    if unannotated := sorted(model.manifest.rules.keys() - annotated):
        warnings.append(f"These records have no {', '.join(unannotated)}; any match of those rules counts as an error.")
    if seen:
        warnings.append(
            f"The model was trained on {len(seen):,} of these {len(gold):,} records, so the scores are too high. "
            f"The first is in {seen[0].where}. Use records that it has not seen, or run `fffner assess`."
        )
    return warnings
