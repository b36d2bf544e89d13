"""A trained recogniser."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

from fffner.decoding import resolve
from fffner.errors import ConfigError, InputError
from fffner.model_folder import check_destination, save_model
from fffner.prediction import score_records
from fffner.records import Record
from fffner.trained import Trained


class Model:
    """A trained recogniser. Get one from `fffner.train` or `fffner.load`."""

    def __init__(self, trained: Trained) -> None:
        self._trained = trained
        self._method, self._manifest, _ = trained

    @property
    def labels(self) -> tuple[str, ...]:
        """The entity types that the model finds, sorted."""
        return tuple(self._manifest.labels)

    def predict(self, text: str | Record, *, threshold: float | None = None, nested: bool = False) -> Record:
        """Find the entities in one text, of any length.

        Args:
            text: Raw text, or a record, whose `words` are then used and whose entities are ignored.
            threshold: The lowest score to keep, from 0 to 1. By default the model's own.
            nested: Also return entities that lie inside another. Only methods that judge spans find any.

        Returns:
            The text with its entities, in order. Their offsets count code points of the text as it was given.

        Raises:
            InputError: `text` is neither a string nor a record.
            ConfigError: `threshold` is out of range.
        """
        if not isinstance(text, str | Record):
            raise InputError(f"predict takes one text, found {type(text).__name__}. For several, use predict_many.")
        return next(self.predict_many([text], threshold=threshold, nested=nested))

    def predict_many(
        self, texts: Iterable[str | Record], *, threshold: float | None = None, nested: bool = False
    ) -> Iterator[Record]:
        """As `predict`, for a stream of texts: lazy, in order, and batched, which is faster than one by one."""
        if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
            raise InputError(f"predict_many takes several texts, found {type(texts).__name__}. For one, use predict.")
        floor = self._method.threshold if threshold is None else threshold
        if not isinstance(floor, int | float) or not 0 <= floor <= 1:
            raise ConfigError(f"The threshold must be a number from 0 to 1, found {threshold!r}.")
        scored = score_records(self._method, (_as_record(*pair) for pair in enumerate(texts, 1)), floor=floor)
        return (replace(record, entities=tuple(resolve(record.entities, floor, nested=nested))) for record in scored)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model as a folder, atomically. It loads offline, wherever it is moved.

        Raises:
            OutputError: `path` holds a model and `overwrite` is false, holds anything else, or cannot be written.
        """
        check_destination(Path(path), overwrite)
        save_model(self._trained, Path(path))

    def __repr__(self) -> str:
        return f"<fffner.Model {self._manifest.method} on {self._manifest.backbone}: {', '.join(self.labels)}>"


def _as_record(number: int, text: object) -> Record:
    if not isinstance(text, str | Record):
        raise InputError(f"Text {number}: expected a string or a Record, found {type(text).__name__}.")
    return Record(text) if isinstance(text, str) else text
