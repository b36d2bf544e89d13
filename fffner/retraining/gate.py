"""Decides whether a new model replaces the current one. docs/operations.md explains the rules."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fffner.datasets.documents import group_documents, in_documents_of
from fffner.datasets.splits import labels_of
from fffner.encoders.frozen import remembering_vectors
from fffner.errors import ConfigError, ModelError, TrainingError
from fffner.methods import method_class
from fffner.methods.base import MethodContext
from fffner.pipeline.plan import Plan
from fffner.records import Record
from fffner.retraining.contender import Contender
from fffner.retraining.scores import Case, Comparison, Counts, count, scores_of, standard_error
from fffner.text.identity import text_key
from fffner.training.cross_validation import deal
from fffner.training.fitting import make_context

# A type is as good as lost with less than this share of its annotations left.
_LEAST_SHARE = 1 / 3
# Cross-validation stops after the fold that brings this many entities. A method that fine-tunes takes longer.
_ENOUGH, _ENOUGH_WITH_EPOCHS = 500, 100
_MOST_FOLDS = 10
# A fall of this many standard errors happens by chance once in ten times.
_CHANCE = 1.28
# With enough entities to judge by, a larger allowance for chance would let models of partly wrong labels through.
_MOST_CHANCE = 3
# On records that both have learned from, sound models differ by fewer F1 points than this.
_FAILED_TO_LEARN = 20
_CHECKED_ENTITIES = 200


class Decision(NamedTuple):
    promoted: bool
    reason: str
    comparison: Comparison


class _Measured(NamedTuple):
    """`counts` has the new model's and then, if there is one, the current model's. `documents` lists their rows."""

    counts: list[Counts]
    documents: list[list[int]]
    types: list[str]

    def comparison(self, **fields: Any) -> Comparison:
        new, current = [*(scores_of(counts, self.types) for counts in self.counts), None][:2]
        entities = int(self.counts[0][..., 1].sum())
        return Comparison(records=len(self.counts[0]), entities=entities, new=new, current=current, **fields)

    @property
    def fall(self) -> float:
        new, current = (scores_of(counts, self.types).f1 for counts in self.counts)
        return round(current - new, 6)

    @property
    def chance(self) -> float:
        return _CHANCE * standard_error(self.counts[0], self.counts[1], self.documents)


def decide(new: Contender, current: Contender | None, gold: Sequence[Record], plan: Plan) -> Decision:
    """`new` has learned from every annotation but those in the documents of `gold`."""
    params = plan.params.retrain
    gold = gold if _entities(gold) >= params.min_entities else ()
    if current is None:
        if gold:
            return Decision(True, "It is the first model.", _score([new], _cases(gold)).comparison(judged_by="gold"))
        context = _quick_context(new, plan)
        measured = _cross_validate([(replace(new, unlabelled=()), context)], _cases(new.records), plan)
        comparison = measured.comparison(judged_by="cross-validation", method=context.method)
        return Decision(True, "It is the first model.", comparison)

    if lost := list(_lost_types(new, current, labels_of(gold), rules=params.rules is not None)):
        remedy = "Put the annotations back or, if that is meant, name the type in retrain.drop or retrain.rename."
        return _not_judged(new, current, f"It has lost {'; '.join(lost)}. {remedy}")
    seen = in_documents_of(gold, current.records)
    unseen = [record for index, record in enumerate(gold) if index not in seen]
    if _entities(unseen) < params.min_entities:
        return _decide_by_cross_validation(new, current, gold, plan)
    measured = _score([new, current], _cases(unseen))
    comparison = measured.comparison(judged_by="gold", rival=current.name)
    return _verdict(new, comparison, measured.fall, params.tolerance, 0)


def _decide_by_cross_validation(new: Contender, current: Contender, gold: Sequence[Record], plan: Plan) -> Decision:
    params, (agreed, removed, added) = plan.params.retrain, _compare_annotations(new, current)
    learned = _entities(current.annotations)
    needed = max(1, min(params.min_entities, learned // 2))
    cases = _cases(gold) or agreed
    # Nothing vouches for the added records, so they judge only where the current model has learned next to nothing.
    for more in (removed, added if learned < params.min_entities else []):
        if _entities([case.record for case in cases]) < needed:
            cases = [*cases, *more]
    if (entities := _entities([case.record for case in cases])) < needed:
        problem = f"The inbox agrees with {current.name} on {entities} annotated entities, and it takes {needed}."
        remedy = "Check the changed annotations, or set retrain.gold and run `fffner retrain --force`."
        return _not_judged(new, current, f"It cannot be judged. {problem} {remedy}")
    # A version does not keep its unlabelled text, so new text is compared with none.
    if new.params.get("unlabelled") == current.params.get("unlabelled"):
        new = replace(new, unlabelled=())
    try:
        if current.params and current.recipe != new.recipe:
            trials = [(new, new.context(plan)), (current, current.context(plan))]
        else:
            context = _quick_context(new, plan)
            trials = [(new, context), (current, context)]
        measured = _cross_validate(trials, cases, plan)
    except (ConfigError, ModelError, TrainingError) as error:
        remedy = "Mend that or set retrain.gold, and run `fffner retrain --force`."
        return _not_judged(new, current, f"It cannot be judged, as cross-validation failed. {error} {remedy}")
    comparison = measured.comparison(judged_by="cross-validation", method=trials[0][1].method, rival=current.name)
    chance = measured.chance if learned < params.min_entities else min(measured.chance, _MOST_CHANCE)
    decision = _verdict(new, comparison, measured.fall, params.tolerance, chance)
    if decision.promoted and (total := _entities([case.record for case in agreed])):
        # The models of the cross-validation stood in for the stored ones, which must work too.
        recalled = _score([new, current], agreed[:: -(-total // _CHECKED_ENTITIES)])
        if recalled.fall > _FAILED_TO_LEARN + params.tolerance + recalled.chance:
            problem = f"On records that both learned from, its F1 is {recalled.fall:.1f} below that of {current.name}."
            remedy = "Look for annotations that contradict each other with `fffner assess`, and check the parameters."
            return Decision(False, f"{problem} {remedy} {_override(new)}", comparison)
    return decision


def _verdict(new: Contender, comparison: Comparison, fall: float, tolerance: float, chance: float) -> Decision:
    assert comparison.new and comparison.current
    place = "On the gold set" if comparison.judged_by == "gold" else f"In cross-validation with {comparison.method}"
    scores = f"its F1 is {comparison.new.f1:.1f} and that of {comparison.rival} is {comparison.current.f1:.1f}"
    margin = f"the tolerance of {tolerance:g}" + (f" and {chance:.1f} for chance" if chance >= 0.05 else "")
    facts = f"{place}, on {comparison.entities} entities, {scores}"
    if fall <= tolerance + chance:
        return Decision(True, f"{facts}: no worse, within {margin}.", comparison)
    remedy = "Check what has changed: `fffner assess` on the inbox lists labels that look wrong."
    return Decision(False, f"{facts}: worse by more than {margin}. {remedy} {_override(new)}", comparison)


def _not_judged(new: Contender, current: Contender, reason: str) -> Decision:
    comparison = Comparison(records=0, entities=0, rival=current.name, judged_by=None)
    return Decision(False, f"{reason} {_override(new)}", comparison)


def _override(new: Contender) -> str:
    return f"`fffner rollback {new.name}` serves it all the same."


def _lost_types(new: Contender, current: Contender, judged: Sequence[str], *, rules: bool) -> Iterator[str]:
    """The types that are gone or, unless the gold set has `judged` them, nearly gone. `rules` includes theirs."""
    before, now = (Counter(e.label for r in side.annotations for e in r.entities) for side in (current, new))
    shrinkage = min(1, len(new.records) / len(current.records))
    for label in current.names.names(current.model.labels if rules else current.model.manifest.learned_labels):
        if label not in new.model.labels:
            yield f"the type {label}"
        elif label not in judged and now[label] < _LEAST_SHARE * shrinkage * before[label]:
            yield f"most of the type {label}, with {now[label]} of {before[label]} entities left"


def _compare_annotations(new: Contender, current: Contender) -> tuple[list[Case], list[Case], list[Case]]:
    """The texts that both have, with the entities that they agree on; the removed records; and the added ones."""
    old, now = ({text_key(record.text): record for record in side.annotations} for side in (current, new))
    old_types = set(labels_of(old.values()))
    agreed = [Case.agreed(record, old[key], old_types) for key, record in now.items() if key in old]
    return agreed, [Case(old[key]) for key in old if key not in now], [Case(now[key]) for key in now if key not in old]


def _quick_context(new: Contender, plan: Plan) -> MethodContext[Any]:
    """The probe, which fits in seconds. It shows what a change of annotations does to any method."""
    context = new.context(plan)
    if context.method == "probe":
        return context
    return make_context("probe", context.backbone, {}, {}, seed=context.seed, warn=False)


def _score(contenders: Sequence[Contender], cases: Sequence[Case]) -> _Measured:
    records = [case.record for case in cases]
    types = labels_of(records)
    counts = [count(cases, contender.predict(records), types) for contender in contenders]
    return _Measured(counts, group_documents(records), types)


def _cross_validate(
    trials: Sequence[tuple[Contender, MethodContext[Any]]], cases: Sequence[Case], plan: Plan
) -> _Measured:
    """Score each fold of `cases` with a model of each contender's annotations, less the documents of that fold."""
    params, judged = plan.params.retrain, [case.record for case in cases]
    records = [*judged, *(record for contender, _ in trials for record in contender.records)]
    groups = [group for group in group_documents(records) if group[0] < len(cases)]
    folds = min(len(groups), max(2, round(1 / max(params.held_out, 1 / _MOST_FOLDS))))
    has_epochs = any(method_class(context.method).epoch_count(context.settings) for _, context in trials)
    enough = max(params.min_entities, _ENOUGH_WITH_EPOCHS if has_epochs else _ENOUGH)
    rows: list[int] = []
    documents: list[list[int]] = []
    predicted: list[list[Any]] = [[] for _ in trials]
    with remembering_vectors():
        for fold in deal(groups, records, folds, np.random.default_rng(plan.params.seed)):
            first_row = len(rows)
            for own in ([index for index in group if index < len(cases)] for group in fold):
                documents.append(list(range(len(rows), len(rows) + len(own))))
                rows += own
            held_out, start = {index for group in fold for index in group}, len(cases)
            for (contender, context), found in zip(trials, predicted, strict=True):
                training = [record for index, record in enumerate(contender.records, start) if index not in held_out]
                found += contender.predict_unseen(context, training, [judged[row] for row in rows[first_row:]])
                start += len(contender.records)
            if _entities([judged[row] for row in rows]) >= enough:
                break
    types = labels_of(judged[row] for row in rows)
    return _Measured([count([cases[row] for row in rows], found, types) for found in predicted], documents, types)


def _cases(records: Sequence[Record]) -> list[Case]:
    return [Case(record) for record in records]


def _entities(records: Sequence[Record]) -> int:
    return sum(len(record.entities) for record in records)
