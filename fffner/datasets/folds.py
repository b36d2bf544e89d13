"""Seeded draws from a dataset: few-shot folds, held-out splits, the test sample of a fold, and unlabelled text."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import ClassVar, Literal, TypeVar

import numpy as np

from fffner.datasets.documents import group_documents
from fffner.datasets.splits import Splits, labels_of
from fffner.errors import InputError
from fffner.records import Record
from fffner.storage.documents import Document
from fffner.storage.hashes import hash_value
from fffner.text.identity import text_key

T = TypeVar("T")

FOLD_FILE = "fold.json"
UNLABELLED_FILE = "unlabelled.parquet"
# Training reads at most this many unlabelled sentences.
MOST_UNLABELLED = 2000

_MOST_PARTS, _FEWEST_SAMPLED = 10, 300
_TEST_SHARE, _DEV_SHARE = 0.2, 0.1
_FEWEST_TEXTS_FOR_DEV, _MOST_DEV_TEXTS = 200, 1000
# Holding out never leaves a type with fewer different training sentences than this.
_FEWEST_LEFT_BY_TEST, _FEWEST_LEFT_BY_DEV = 1, 5


class FoldInfo(Document):
    """`fold.json`: which sentences a run trains on, and the names of their types.

    Training needs only `label_names`, and a fold that retraining wrote may have nothing else.
    """

    remedy: ClassVar[str] = "Run the split stage again."

    shots: int | Literal["full"] = "full"
    fold: int = 0
    official: bool = False
    sentences: int = 0
    label_names: dict[str, str]
    warnings: list[str] = []  # noqa: RUF012


def draw_fold(train: Sequence[Record], *, shots: int, fold: int, seed: int) -> list[Record]:
    """The benchmark's protocol: `shots` sentences for each type, with replacement, each with all of its labels."""
    records_by_type: dict[str, list[Record]] = defaultdict(list)
    for record in train:
        for label in labels_of([record]):
            records_by_type[label].append(record)
    generator = random.Random(f"{seed} {shots} {fold}")
    return [
        record for label in sorted(records_by_type) for record in generator.choices(records_by_type[label], k=shots)
    ]


def draw_documents(train: Sequence[Record], *, shots: int, fold: int, seed: int) -> list[Record]:
    """`shots` different documents. A fold holds the smaller folds of its number, as when a user goes on annotating."""
    different = list({record.text: record for record in train}.values())
    if shots > len(different):
        raise InputError(f"Cannot draw {shots} documents: the training split has only {len(different)}.")
    return sorted(different, key=lambda record: hash_value([seed, fold, record.text]))[:shots]


def rotating_sample(count: int, fold: int) -> range:
    """The indices that a fold scores, of `count` sentences: every m-th, from `fold` modulo m.

    m is the largest number up to 10 that leaves each fold 300 sentences, so m folds in a row cover the split once.
    """
    parts = max(1, min(_MOST_PARTS, count // _FEWEST_SAMPLED))
    return range(fold % parts, count, parts)


def hold_out(splits: Splits, seed: int, *, by_document: bool) -> None:
    """Move training records into the test and dev splits, where those are empty.

    The benchmark's protocol draws sentences. A user's data is split `by_document`.
    """
    if not splits.test:
        wanted = max(1, round(_TEST_SHARE * _count_texts(splits.train)))
        splits.test = _take(splits, wanted, _FEWEST_LEFT_BY_TEST, seed, by_document)
        if not splits.test:
            raise InputError(
                f"{splits.train[0].source} has too few different sentences or documents to spare one for testing. "
                "Add some, or give a folder with train and test files."
            )
        splits.notes.append(f"No test split was given: held out {len(splits.test)} sentences with seed {seed}.")
    if not splits.dev:
        if (texts := _count_texts(splits.train)) >= _FEWEST_TEXTS_FOR_DEV:
            wanted = min(_MOST_DEV_TEXTS, round(_DEV_SHARE * texts))
            splits.dev = _take(splits, wanted, _FEWEST_LEFT_BY_DEV, seed, by_document)
        splits.notes.append(
            f"No dev split was given: held out {len(splits.dev)} training sentences with seed {seed}."
            if splits.dev
            else "No dev split was given, and the training split is too small to spare one."
        )


def _take(splits: Splits, wanted: int, fewest_left: int, seed: int, by_document: bool) -> list[Record]:
    """Remove and return whole documents with about `wanted` texts. Those that another split or fold has stay."""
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
    # Sorting by hash keeps most documents in the same split when the dataset grows or is reordered.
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


def random_choice(items: Iterable[T], most: int, seed: int) -> tuple[list[T], int]:
    """Reservoir-sample at most `most` items from a stream. Return them and the length of the stream."""
    rest, generator = iter(items), np.random.default_rng(seed)
    chosen = list(islice(rest, most))
    total = len(chosen)
    for item in rest:
        total += 1
        if (place := generator.integers(total)) < most:
            chosen[place] = item
    if not chosen:
        raise InputError("The unlabelled input holds no text.")
    return chosen, total


def bare_text(records: Iterable[Record], held_out: Iterable[Record]) -> Iterator[Record]:
    """The records without their labels. Empty ones are left out, as are those whose text is held out."""
    excluded = {text_key(record.text) for record in held_out}
    return (Record(r.text, (), r.words) for r in records if r.text.strip() and text_key(r.text) not in excluded)


def unlabelled_choice(records: Iterable[Record], held_out: Iterable[Record], seed: int) -> list[Record]:
    """As much `bare_text` as training can use, to be stored beside the training records."""
    return random_choice(bare_text(records, held_out), MOST_UNLABELLED, seed)[0]
