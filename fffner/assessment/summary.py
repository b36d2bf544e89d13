"""An assessment's findings as plain sentences."""

from collections.abc import Iterator, Sequence

from fffner.evaluation.assessment import Assessment

# A gain of fewer F1 points is not worth doubling the annotations for.
_WORTHWHILE = 2
# A type this far below the F1 of all types is called weak.
_WEAK = 10
_NAMED_TYPES = 5


def summarise(found: Assessment) -> Iterator[str]:
    low, high = found.f1_interval
    if found.documents < 2:
        yield "Too few to tell: all the records are one document or one text, so none can be held out."
        return
    if found.f1_with_twice_the_annotations is None:
        yield (
            f"Too few to tell: with {found.gold} {'entity' if found.gold == 1 else 'entities'} in {found.documents} "
            f"different texts, F1 could lie anywhere from {low:.0f} to {high:.0f}. Annotate more, and assess again."
        )
        return
    yield f"On new text like this, expect an F1 of about {found.f1:.0f}, and very likely from {low:.0f} to {high:.0f}."
    judged = {label: scores for label, scores in found.per_type.items() if not scores.too_few}
    if weak := sorted((label for label in judged if judged[label].f1 < found.f1 - _WEAK), key=lambda k: judged[k].f1):
        yield f"It is weakest on {_listed([f'{label} ({judged[label].f1:.0f})' for label in weak])}."
    if rare := [label for label in found.per_type if label not in judged]:
        yield f"There are too few to tell for {_listed(rare)}: annotate texts that hold more of these."
    gain = found.f1_with_twice_the_annotations - found.f1
    if gain < _WORTHWHILE:
        yield "Twice the annotations would likely bring less than 2 points. Correct the suspect labels, or add rules."
        return
    gains = {label: (scores.f1_with_twice_the_annotations or 0) - scores.f1 for label, scores in judged.items()}
    most = sorted((label for label in gains if gains[label] >= gain), key=lambda label: -gains[label])[:3]
    types = f", and most for {_listed([f'{label} (+{gains[label]:.0f})' for label in most])}" if most else ""
    yield f"Twice the annotations would likely bring about {gain:.0f} points more{types}."


def _listed(names: Sequence[str]) -> str:
    if len(names) > _NAMED_TYPES:
        names = [*names[: _NAMED_TYPES - 1], f"{len(names) - _NAMED_TYPES + 1} more types"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
