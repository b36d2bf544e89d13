"""`fffner.suggest`."""

from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING

from fffner.api.inputs import text_records, unlabelled_records
from fffner.errors import ConfigError
from fffner.records import Record
from fffner.training import suggestion

if TYPE_CHECKING:
    from fffner.api.model import Model


def suggest(
    texts: Iterable[str | Record | None],
    *,
    model: "Model | None" = None,
    count: int = 20,
    documents: bool = False,
    sentences: int = 2000,
    exclude: str | PathLike[str] | Iterable[str | Record | None] = (),
    seed: int = 0,
) -> list[Record]:
    """Pick what to annotate next: with a model its doubts, and without one a varied first batch.

    Args:
        texts: Raw texts, or records, whose `meta` is kept.
        model: It pre-labels the picks, and what it was trained on is never picked.
        count: How many to pick.
        documents: Pick whole texts, not sentences.
        sentences: The most to pick from; of more, a random choice.
        exclude: Other texts never to pick, or a file or folder of text or annotations.
        seed: For that random choice.

    Returns:
        The picks, the most useful first. Each one's `meta` has its `document`, and its `offset` there.

    Raises:
        InputError: `texts` is no list of texts, or holds none that is new.
        ConfigError: `count` or `sentences` is below 1.
    """
    if min(count, sentences) < 1:
        raise ConfigError(f"count and sentences must be 1 or more, found {count} and {sentences}.")
    return suggestion.suggest(
        None if model is None else model._recogniser,
        text_records(texts, "suggest"),
        unlabelled_records(exclude, "exclude"),
        count=count,
        pool=sentences,
        seed=seed,
        documents=documents,
    )
