"""`fffner.train` and `fffner.load`."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fffner.config.base import merge, unknown
from fffner.datasets import readable_name
from fffner.errors import ConfigError, InputError
from fffner.evaluation import measure
from fffner.fitting import Fitting, make_setup
from fffner.formats import read_annotations
from fffner.model import Model
from fffner.model_folder import load_model
from fffner.modeling.device import Device
from fffner.records import Record

logger = logging.getLogger(__name__)

Annotations = str | PathLike[str] | Iterable[Record | Mapping[str, Any]]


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
    """
    records = _read(data, tag_names)
    gold = None if held_out is None else _read(held_out, tag_names)
    names = {e.label: (label_names or {}).get(e.label) or readable_name(e.label) for r in records for e in r.entities}
    if strays := [label for label in label_names or () if names and label not in names]:
        raise ConfigError(f"In the label names: {unknown('type', strays[0], names)}")
    values = merge(settings or {}, {"recipe": recipe})
    setup = make_setup(method, None if backbone is None else str(backbone), values, names, seed=seed, device=device)
    trained = Fitting(setup, records).run(None if checkpoints is None else Path(checkpoints))
    model = Model(trained)
    if gold is not None:
        metrics = measure(gold, [record.entities for record in model.predict_many(gold)]).to_dict()
        trained.manifest.training["held_out"] = {key: metrics[key] for key in ("precision", "recall", "f1", "records")}
        logger.info("F1 on the %d held-out records: %.1f.", len(gold), metrics["f1"])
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
    """Records in memory pass through the JSON reader, so that they meet the same rules as a file's."""
    if isinstance(data, str | PathLike):
        return read_annotations(str(data), tag_names)
    source = "the data passed to train"
    try:
        text = json.dumps([item.to_dict() if isinstance(item, Record) else item for item in data])
    except (TypeError, ValueError) as error:
        raise InputError(f"In {source}: expected a path, records or plain dicts: {error}.") from None
    with TemporaryDirectory() as folder:
        path = Path(folder, "data.json")
        path.write_text(text, "utf-8")
        try:
            return [replace(record, source=source) for record in read_annotations(path, tag_names)]
        except InputError as error:
            raise InputError(str(error).replace(str(path), source)) from None
