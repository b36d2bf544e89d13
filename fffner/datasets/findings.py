"""Traits of a data set that can distort a score but do not stop a run. Each check gives no warning or one."""

from collections import Counter
from collections.abc import Sequence

from fffner.datasets.splits import labels_of
from fffner.records import Record

_MOST_NAMED = 10


def duplicates(records: Sequence[Record], name: str) -> list[str]:
    seen: set[str] = set()
    repeats = []
    for record in records:
        if record.text in seen:
            repeats.append(record)
        seen.add(record.text)
    return _report(f"Sentences in {name} that repeat an earlier one", repeats, records)


def leakage(records: Sequence[Record], name: str, others: Sequence[Record], other_name: str) -> list[str]:
    texts = {record.text for record in others}
    shared = [record for record in records if record.text in texts]
    return _report(f"Sentences in {name} that are also in {other_name}", shared, records)


def rare_types(records: Sequence[Record], name: str, fewest: int) -> list[str]:
    pairs = {(record.text, entity.label) for record in records for entity in record.entities}
    rare = {label for label, count in Counter(label for _, label in pairs).items() if count < fewest}
    return _report_types(f"Types with fewer than {fewest} different sentences in {name}", rare, records)


def unseen_types(records: Sequence[Record], name: str, train: Sequence[Record], train_name: str) -> list[str]:
    unseen = set(labels_of(records)) - set(labels_of(train))
    return _report_types(f"Types in {name} that never occur in {train_name}", unseen, records)


def _report(what: str, found: Sequence[Record], records: Sequence[Record]) -> list[str]:
    return [f"{what}: {len(found)} of {len(records)}, first at {found[0].where}."] if found else []


def _report_types(what: str, labels: set[str], records: Sequence[Record]) -> list[str]:
    if not labels:
        return []
    first = next(record for record in records if labels.intersection(labels_of([record])))
    names = ", ".join(sorted(labels)[:_MOST_NAMED]) + (", ..." if len(labels) > _MOST_NAMED else "")
    return [f"{what}: {len(labels)} ({names}), first at {first.where}."]
