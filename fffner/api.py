"""The public Python names: `fffner.train`, `fffner.load` and `fffner.Model`."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

from fffner.backbones.device import Device
from fffner.config.base import merge, unknown
from fffner.datasets import readable_name
from fffner.errors import ConfigError, InputError
from fffner.evaluation import measure
from fffner.formats import read_annotations
from fffner.formats.reading import read_values
from fffner.model.destination import ModelDestination
from fffner.model.folder import load_model, save_model
from fffner.model.recogniser import Recogniser
from fffner.records import Record
from fffner.storage.destinations import claimed_checkpoints
from fffner.storage.failures import full_disk_reported
from fffner.storage.manifest import HeldOutScores
from fffner.training.fitting import Fitting, make_context

logger = logging.getLogger(__name__)

Annotations = str | PathLike[str] | Iterable[Record | Mapping[str, Any]]


class Model:
    """A trained recogniser. Get one from `fffner.train` or `fffner.load`."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._trained = recogniser
        self._method, self._manifest = recogniser.method, recogniser.manifest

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
        records = (_as_record(*pair) for pair in enumerate(texts, 1))
        return self._trained.predict(records, threshold=threshold, nested=nested)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model as a folder, atomically. It loads offline, wherever it is moved.

        With `overwrite`, only the old model's files are replaced: others in its folder stay, as does an edited README.

        Raises:
            OutputError: `path` holds a model and `overwrite` is false, holds something but no model, belongs to a
                version that retraining has stored, or cannot be written.
        """
        save_model(self._trained, Path(path), ModelDestination(Path(path), overwrite).check_again)

    def __repr__(self) -> str:
        return f"<fffner.Model {self._manifest.method} on {self._manifest.backbone}: {', '.join(self.labels)}>"


def train(
    data: Annotations,
    *,
    method: str = "fff",
    recipe: str | None = None,
    backbone: str | PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    held_out: Annotations | None = None,
    tag_names: Sequence[str] | None = None,
    label_names: Mapping[str, str] | None = None,
    seed: int = 0,
    device: str | None = None,
    checkpoints: str | PathLike[str] | None = None,
) -> Model:
    """Train a recogniser on annotated sentences or documents.

    Args:
        data: A file or folder in any format that fffner reads; or records, or dicts shaped like a JSON export's lines.
        method: "fff", "tagger" or another name from docs/methods.md.
        recipe: "fast" (the default) or "paper".
        backbone: A Hugging Face name or a local folder. By default the method's own.
        settings: Changes to the recipe, by section: `{"sample": {"epochs": 20}}`.
        held_out: Annotations on which to measure the finished model, for its card. They shape nothing in it.
        tag_names: The tags that integer tags stand for, in order.
        label_names: Readable names for the types, such as `{"PER": "person"}`, for methods that write or read them.
        seed: The same data, settings and seed give the same model on the same machine.
        device: "cpu", "mps", "cuda" or "cuda:N". By default the fastest present.
        checkpoints: A folder for a checkpoint, from which the same call resumes after a crash. Delete it afterwards.

    Raises:
        InputError: The data cannot be read, or holds no entity.
        ConfigError: A name or a setting is unknown or out of range.
        ModelError: The backbone cannot be loaded.
        TrainingError: Training diverged, learned nothing or ran out of memory.
        OutputError: The disk is full, or `checkpoints` cannot be written or is in use by another training.
    """
    records = _read(data, tag_names)
    gold = None if held_out is None else _read(held_out, tag_names)
    names = {e.label: (label_names or {}).get(e.label) or readable_name(e.label) for r in records for e in r.entities}
    if strays := [label for label in label_names or () if names and label not in names]:
        raise ConfigError(f"In the label names: {unknown('type', strays[0], names)}")
    values = merge(settings or {}, {"recipe": recipe})
    context = make_context(method, None if backbone is None else str(backbone), values, names, seed=seed, device=device)
    folder = None if checkpoints is None else Path(checkpoints)
    with full_disk_reported(), nullcontext() if folder is None else claimed_checkpoints(folder):
        trained = Fitting(context, records).run(folder)
    model = Model(Recogniser(*trained))
    if gold is not None:
        metrics = measure(gold, [record.entities for record in model.predict_many(gold)])
        trained.manifest.training.held_out = HeldOutScores.model_validate(metrics, from_attributes=True)
        logger.info("F1 on the %d held-out records: %.1f.", len(gold), metrics.f1)
    return model


def load(path: str | PathLike[str], *, device: str | None = None) -> Model:
    """Load a model folder. Nothing is downloaded, and nothing in the folder is run as code.

    Args:
        path: A folder that `Model.save` or `fffner train` wrote.
        device: "cpu", "mps", "cuda" or "cuda:N". By default the fastest present.

    Raises:
        ModelError: The folder is missing, damaged, or of a newer format.
        ConfigError: The device is unknown or absent.
    """
    return Model(load_model(Path(path), Device.choose(device)))


def _read(data: Annotations, tag_names: Sequence[str] | None) -> list[Record]:
    if isinstance(data, str | PathLike):
        return read_annotations(str(data), tag_names)
    source = "the data passed to train"
    try:  # the reader expects JSON's types: lists for tuples, strings as keys, and nothing that refers to itself
        values = [json.loads(json.dumps(item.to_dict() if isinstance(item, Record) else item)) for item in data]
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"In {source}: expected a path, records or plain dicts: {error}.") from None
    return read_values(values, source, tag_names)


def _as_record(number: int, text: object) -> Record:
    if not isinstance(text, str | Record):
        raise InputError(f"Text {number}: expected a string or a Record, found {type(text).__name__}.")
    return Record(text) if isinstance(text, str) else text
