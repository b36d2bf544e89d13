"""Few-shot folds of the training split, and the rotating sample of the test split."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import ClassVar, Literal

from fffner.datasets.splits import labels_of
from fffner.records import Record
from fffner.storage.documents import Document

FOLD_FILE = "fold.json"
_MOST_PARTS = 10
_FEWEST_SAMPLED = 300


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


def rotating_sample(count: int, fold: int) -> range:
    """The indices that a fold scores, of `count` sentences: every m-th, from `fold` modulo m.

    m is the largest number up to 10 that leaves each fold 300 sentences, so m folds in a row cover the split once.
    """
    parts = max(1, min(_MOST_PARTS, count // _FEWEST_SAMPLED))
    return range(fold % parts, count, parts)
