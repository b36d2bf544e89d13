"""Whether a new model replaces the current one."""

from typing import NamedTuple

from fffner.pipeline.params import RetrainParams
from fffner.retraining.scores import Comparison


class Decision(NamedTuple):
    promoted: bool
    reason: str


def decide(comparison: Comparison, records: int, rival_records: int, params: RetrainParams) -> Decision:
    """`records` and `rival_records` count what the two models were trained on."""
    new, current, rival, entities = comparison.new, comparison.current, comparison.rival, comparison.entities
    too_few = f"{entities} held-out entities are too few to judge by; retrain.min_entities is {params.min_entities}."
    if rival is None:
        return Decision(True, "It is the first model." + (f" {too_few}" if entities < params.min_entities else ""))
    if new is None or current is None or entities < params.min_entities:
        enough = records >= rival_records
        return Decision(
            enough,
            f"{too_few} A model is then promoted unless it has fewer training records: it has {records}, "
            f"and {rival} has {rival_records}.",
        )
    good = round(new.f1 - current.f1, 6) >= -params.tolerance
    return Decision(
        good,
        f"Its F1 is {new.f1:.1f} and that of {rival} is {current.f1:.1f}, on {entities} held-out entities: "
        f"{'no worse, within' if good else 'worse by more than'} the tolerance of {params.tolerance:g}.",
    )
