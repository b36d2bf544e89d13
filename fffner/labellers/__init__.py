"""What labels text: a trained model, or something that needs no training, such as rules."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from fffner.records import Record


class Labeller(Protocol):
    @property
    def labels(self) -> tuple[str, ...]:
        """The entity types that it finds, sorted."""

    def predict_many(self, texts: Iterable[Record], *, nested: bool = False) -> Iterator[Record]:
        """Each record, in order, with the entities found in place of its own."""
