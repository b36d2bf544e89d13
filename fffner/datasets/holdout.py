"""Test and dev splits for data sets that come without them."""

from collections import Counter, defaultdict

from fffner.datasets.splits import Splits, labels_of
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


def hold_out(splits: Splits, seed: int) -> None:
    """Move training sentences into the test and dev splits, where those are empty."""
    if not splits.test:
        wanted = max(1, round(TEST_SHARE * _count_texts(splits.train)))
        splits.test = _take(splits, wanted, _FEWEST_LEFT_BY_TEST, seed)
        if not splits.test:
            raise InputError(
                f"{splits.train[0].source} has too few different sentences to spare one for testing. "
                "Add sentences, or give a folder with train and test files."
            )
        splits.notes.append(f"No test split was given: held out {len(splits.test)} sentences with seed {seed}.")
    if not splits.dev:
        if (texts := _count_texts(splits.train)) >= FEWEST_TEXTS_FOR_DEV:
            splits.dev = _take(splits, min(MOST_DEV_TEXTS, round(DEV_SHARE * texts)), _FEWEST_LEFT_BY_DEV, seed)
        splits.notes.append(
            f"No dev split was given: held out {len(splits.dev)} training sentences with seed {seed}."
            if splits.dev
            else "No dev split was given, and the training split is too small to spare one."
        )


def _take(splits: Splits, wanted: int, fewest_left: int, seed: int) -> list[Record]:
    """Remove up to `wanted` texts from training, each with all its copies, and none that another table holds."""
    copies: dict[str, list[Record]] = defaultdict(list)
    for record in splits.train:
        copies[record.text].append(record)
    labels = {text: labels_of(records) for text, records in copies.items()}
    left = Counter(label for found in labels.values() for label in found)
    elsewhere = {record.text for name, records in splits.tables().items() if name != "train" for record in records}
    taken: set[str] = set()
    # Ordered by hash, most sentences keep their side when the data set grows or is reordered.
    for text in sorted(copies.keys() - elsewhere, key=lambda text: hash_value([seed, text])):
        if len(taken) == min(wanted, len(copies) - 1):
            break
        if all(left[label] > fewest_left for label in labels[text]):
            taken.add(text)
            left.subtract(labels[text])
    held = [record for record in splits.train if record.text in taken]
    splits.train = [record for record in splits.train if record.text not in taken]
    return held


def _count_texts(records: list[Record]) -> int:
    return len({record.text for record in records})
