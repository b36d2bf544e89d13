"""Test and dev splits for data sets that come without them."""

from collections import Counter, defaultdict

from fffner.datasets.documents import group_documents
from fffner.datasets.splits import Splits
from fffner.errors import InputError
from fffner.records import Record
from fffner.storage.hashes import hash_value

TEST_SHARE = 0.2
DEV_SHARE = 0.1
MOST_DEV_TEXTS = 1000
FEWEST_TEXTS_FOR_DEV = 200
# Holding out never leaves a type with fewer different training sentences than this.
_FEWEST_LEFT_BY_TEST = 1
_FEWEST_LEFT_BY_DEV = 5


def hold_out(splits: Splits, seed: int, *, by_document: bool) -> None:
    """Move training records into the test and dev splits, where those are empty.

    The benchmark's protocol draws sentences. A user's data is split `by_document`.
    """
    if not splits.test:
        wanted = max(1, round(TEST_SHARE * _count_texts(splits.train)))
        splits.test = _take(splits, wanted, _FEWEST_LEFT_BY_TEST, seed, by_document)
        if not splits.test:
            raise InputError(
                f"{splits.train[0].source} has too few different sentences or documents to spare one for testing. "
                "Add some, or give a folder with train and test files."
            )
        splits.notes.append(f"No test split was given: held out {len(splits.test)} sentences with seed {seed}.")
    if not splits.dev:
        if (texts := _count_texts(splits.train)) >= FEWEST_TEXTS_FOR_DEV:
            wanted = min(MOST_DEV_TEXTS, round(DEV_SHARE * texts))
            splits.dev = _take(splits, wanted, _FEWEST_LEFT_BY_DEV, seed, by_document)
        splits.notes.append(
            f"No dev split was given: held out {len(splits.dev)} training sentences with seed {seed}."
            if splits.dev
            else "No dev split was given, and the training split is too small to spare one."
        )


def _take(splits: Splits, wanted: int, fewest_left: int, seed: int, by_document: bool) -> list[Record]:
    """Remove whole documents from training until `wanted` texts have gone, and none that another table holds."""
    train, elsewhere = splits.train, [r for name, table in splits.tables().items() if name != "train" for r in table]
    records = [*train, *elsewhere]
    groups = group_documents(records) if by_document else _copies(records)
    texts = [{train[index].text for index in group if index < len(train)} for group in groups]
    labels: dict[str, set[str]] = defaultdict(set)
    for record in train:
        labels[record.text].update(entity.label for entity in record.entities)
    left = Counter(label for found in labels.values() for label in found)
    free = [number for number, group in enumerate(groups) if group[-1] < len(train)]
    taken: set[int] = set()
    count = 0
    # Ordered by hash, most documents keep their side when the data set grows or is reordered.
    for number in sorted(free, key=lambda number: hash_value([seed, min(texts[number])])):
        if count >= wanted:
            break
        lost = Counter(label for text in texts[number] for label in labels[text])
        leaves_half = 2 * (count + len(texts[number])) <= len(labels)
        if leaves_half and all(left[label] - size >= fewest_left for label, size in lost.items()):
            taken.update(groups[number])
            count += len(texts[number])
            left.subtract(lost)
    splits.train = [record for index, record in enumerate(train) if index not in taken]
    return [train[index] for index in sorted(taken)]


def _copies(records: list[Record]) -> list[list[int]]:
    """The indices of the records with each text."""
    indices = defaultdict(list)
    for index, record in enumerate(records):
        indices[record.text].append(index)
    return list(indices.values())


def _count_texts(records: list[Record]) -> int:
    return len({record.text for record in records})
