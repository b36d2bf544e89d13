"""Traits of a fold that can distort a score but do not stop a run. Each check gives no warning or one."""

from collections import Counter
from collections.abc import Sequence

from fffner.records import Record
from fffner.validation.repeats import find_repeats


def duplicates(fold: Sequence[Record]) -> list[str]:
    repeats = [fold[index] for index in find_repeats(record.text for record in fold)]
    return _report("Training sentences that repeat an earlier one", repeats, fold)


def leakage(fold: Sequence[Record], test: Sequence[Record]) -> list[str]:
    texts = {record.text for record in test}
    shared = [record for record in fold if record.text in texts]
    return _report("Training sentences that are also in the test split", shared, fold)


def scarce_types(train: Sequence[Record], shots: int) -> list[str]:
    pairs = {(record.text, entity.label) for record in train for entity in record.entities}
    scarce = sorted(label for label, count in Counter(label for _, label in pairs).items() if count < shots)
    return [f"Types with fewer than {shots} different sentences to draw from: {', '.join(scarce)}."] if scarce else []


def _report(what: str, found: Sequence[Record], fold: Sequence[Record]) -> list[str]:
    return [f"{what}: {len(found)} of {len(fold)}, first at {found[0].where}."] if found else []
