"""From a cross-validation to an assessment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields

from fffner.assessment import curve
from fffner.assessment.cross_validation import CrossValidation
from fffner.assessment.intervals import f1_interval
from fffner.assessment.summary import summarise
from fffner.assessment.suspects import find_suspects
from fffner.evaluation.assessment import Assessment, CurvePoint, Estimate
from fffner.evaluation.metrics import TypeScores, measure
from fffner.model.decoding import resolve
from fffner.records import Entity, Record

# There are too few to tell below this many documents with the type, or where the interval is wider than this.
_FEWEST_DOCUMENTS = 5
_WIDEST_INTERVAL = 45

# A document's correct entities, gold ones and predicted ones, each by type.
_Counts = tuple[Counter[str], Counter[str], Counter[str]]


def assess(method: str, records: Sequence[Record], validation: CrossValidation) -> Assessment:
    rounds = validation.rounds
    predicted = [[resolve(record.entities, validation.threshold) for record in round_.scored] for round_ in rounds]
    metrics = [measure(records, entities, resamples=1) for entities in predicted]
    sizes, final = [round_.trained_on for round_ in rounds], metrics[-1]
    counts = [_count(group, records, predicted[-1]) for group in validation.groups]
    # The folds' models learned from fewer records than the user's will.
    growth = len(records) / sizes[-1] if sizes[-1] else 1
    overall = curve.exponent(sizes, [point.f1 for point in metrics], final.gold, curve.TYPICAL_EXPONENT)

    def estimate(scores: TypeScores, labels: Sequence[str], exponent: float) -> Estimate:
        totals = [[sum(counter[label] for label in labels) for counter in document] for document in counts]
        low, high = f1_interval([(correct, gold + guessed) for correct, gold, guessed in totals])
        high = curve.extended(high, exponent, growth)
        too_few = sum(gold > 0 for _, gold, _ in totals) < _FEWEST_DOCUMENTS or high - low > _WIDEST_INTERVAL
        return Estimate(
            **{field.name: getattr(scores, field.name) for field in fields(TypeScores)},
            f1_interval=(low, high),
            too_few=too_few,
            f1_with_twice_the_annotations=None if too_few else curve.extended(scores.f1, exponent, 2),
        )

    per_type = {}
    for label, scores in final.per_type.items():
        f1 = [point.per_type[label].f1 if label in point.per_type else 0 for point in metrics]
        per_type[label] = estimate(scores, [label], curve.exponent(sizes, f1, scores.gold, overall))
    assessment = Assessment(
        **estimate(final, list(per_type), overall).model_dump(),
        method=method,
        records=len(records),
        documents=len(validation.groups),
        folds=validation.folds,
        untyped=final.untyped,
        per_type=per_type,
        confusions=list(final.confusions),
        learning_curve=[CurvePoint(records=size, f1=point.f1) for size, point in zip(sizes, metrics, strict=True)],
        summary=[],
        suspects=find_suspects(records, rounds[-1].scored, validation.types),
    )
    return assessment.model_copy(update={"summary": list(summarise(assessment))})


def _count(group: Sequence[int], records: Sequence[Record], predicted: Sequence[Sequence[Entity]]) -> _Counts:
    gold = {(index, e.start, e.end, e.label) for index in group for e in records[index].entities}
    guessed = {(index, e.start, e.end, e.label) for index in group for e in predicted[index]}
    correct, in_gold, in_guesses = (Counter(label for *_, label in found) for found in (gold & guessed, gold, guessed))
    return correct, in_gold, in_guesses
