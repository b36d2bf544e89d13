"""`fffner.Model` and `fffner.load`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from fffner.api.inputs import Annotations, annotated_records, text_record
from fffner.config.relabelling import Relabelling
from fffner.config.thresholds import Threshold, Thresholds
from fffner.errors import InputError
from fffner.formats import ReadOptions
from fffner.installation import full_package_reported
from fffner.model.changes import Changes
from fffner.model.destination import ModelDestination
from fffner.model.folder import load_model, save_model
from fffner.model.frames import predict_frame
from fffner.model.recogniser import Recogniser
from fffner.model.rule_files import RuleSources, read_rules
from fffner.records import Record

Frame = TypeVar("Frame")


class Model:
    """A recogniser. Get one from `fffner.train` or `fffner.load`. It never changes; `edit` returns another."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self._method, self._manifest = recogniser.method, recogniser.manifest

    @property
    def labels(self) -> tuple[str, ...]:
        """The entity types that the model finds, sorted."""
        return tuple(self._recogniser.labels)

    @property
    def thresholds(self) -> dict[str, float]:
        """The lowest score that the model keeps, for each type."""
        return self._recogniser.thresholds()

    def predict(self, text: str | Record, *, threshold: Threshold = None, nested: bool = False) -> Record:
        """Find the entities in one text, of any length.

        Args:
            text: Raw text, or a record, whose `words` are then used, whose `meta` is kept, and whose entities are
                ignored.
            threshold: The lowest score to keep, from 0 to 1: one number for all types, or `{"PER": 0.4}` for some.
                By default the model's own.
            nested: Also return entities that lie inside another. Only rules and methods that judge spans find any.

        Returns:
            The text with its entities, in order. Their offsets count code points of the text as it was given.

        Raises:
            InputError: `text` is neither a string nor a record.
            ConfigError: `threshold` is out of range or names an unknown type, or a rule's regex timed out.
        """
        if not isinstance(text, str | Record):
            raise InputError(f"predict takes one text, found {type(text).__name__}. For several, use predict_many.")
        return next(self.predict_many([text], threshold=threshold, nested=nested))

    def predict_many(
        self, texts: Iterable[str | Record | None], *, threshold: Threshold = None, nested: bool = False
    ) -> Iterator[Record]:
        """As `predict`, for a stream of texts: lazy, in order, and batched, which is faster than one by one.

        A null, such as the None or NaN of a table's empty cell, gives an empty record.
        """
        if hasattr(type(texts), "columns"):
            raise InputError("predict_many takes texts, not a table. Use predict_frame(frame, column).")
        if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
            raise InputError(f"predict_many takes several texts, found {type(texts).__name__}. For one, use predict.")
        records = (text_record(*pair) for pair in enumerate(texts, 1))
        return self._recogniser.predict(records, threshold=threshold, nested=nested)

    def predict_frame(self, frame: Frame, column: str, *, threshold: Threshold = None, nested: bool = False) -> Frame:
        """As `predict`, for the texts in one column of a pandas or polars DataFrame.

        Returns:
            A frame of the same library, with a row for each entity: `record` (its text's row, counted from 1), `start`,
            `end`, `label`, `text` and `score`, and then that row's other columns. A pandas frame keeps its index.

        Raises:
            InputError: `frame` is no DataFrame, lacks the column, or has a cell in it that is neither text nor null.
        """
        return predict_frame(partial(self._recogniser.predict, threshold=threshold, nested=nested), frame, column)

    @full_package_reported()
    def evaluate(
        self,
        gold: Annotations,
        *,
        threshold: Threshold = None,
        nested: bool = False,
        pick_thresholds: str | None = None,
        annotations: Annotations | None = None,
        tag_names: Sequence[str] | None = None,
        input_format: str | None = None,
        encoding: str | None = None,
        text_column: str | None = None,
    ) -> dict[str, Any]:
        """Measure the model on annotations that it was not trained on. `gold` is read as `train` reads its data.

        Args:
            pick_thresholds: "f1", or a wanted precision such as "precision=90". The result's
                `["picked"]["thresholds"]` then suits `edit` and `predict`.
            annotations: What the model was trained on, to compare `gold` with. By default the model's hashes serve.

        Returns:
            What `fffner evaluate --json` prints: `f1`, `per_type`, `curves`, `calibration` and more.
        """
        from fffner.evaluation.picking import Goal
        from fffner.model.evaluating import evaluate_model

        goal = None if pick_thresholds is None else Goal.parse(pick_thresholds)
        reading = ReadOptions(format=input_format, encoding=encoding, text_column=text_column)
        records = annotated_records(gold, "evaluate", tag_names, reading)
        trained_on = [] if annotations is None else annotated_records(annotations, "evaluate", tag_names, reading)
        return evaluate_model(
            self._recogniser, records, threshold=threshold, nested=nested, goal=goal, annotations=trained_on
        ).to_dict()

    @full_package_reported()
    def edit(
        self,
        *,
        rename: Mapping[str, str] | None = None,
        drop: Iterable[str] | None = None,
        threshold: Threshold = None,
        rules: RuleSources | None = None,
        annotations: bool = True,
    ) -> "Model":
        """A changed model, without training. It shares its weights with this one, which stays as it is.

        Args:
            rename: New names for types: `{"PER": "PERSON"}`. Two that get one name are merged.
            drop: Types to leave out.
            threshold: What to store as the model's own, as for `predict`. It goes by the new names.
            rules: As for `train`. They replace the model's rules, so `[]` removes those.
            annotations: False removes the training text, if the model keeps it, and the hashes of that text.

        Raises:
            ConfigError: A type is unknown, a threshold is out of range, or no type would be left.
            InputError: A rule is not valid.
        """
        new_rules = None if rules is None else read_rules(rules)
        changes = Changes(Relabelling.of(rename, drop), Thresholds.of(threshold), new_rules, annotations)
        return Model(changes.apply(self._recogniser))

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model as a folder, atomically. It loads offline, wherever it is moved.

        With `overwrite`, only the old model's files are replaced: others in its folder stay, as does an edited README.

        Raises:
            OutputError: `path` holds a model and `overwrite` is false, holds something but no model, belongs to a
                version that retraining has stored, or cannot be written.
        """
        save_model(self._recogniser, Path(path), ModelDestination(Path(path), overwrite).check_again)

    def __repr__(self) -> str:
        kind = " on ".join(filter(None, (self._manifest.method, self._manifest.backbone)))
        return f"<fffner.Model {kind}: {', '.join(self.labels)}>"


def load(path: str | PathLike[str], *, device: str | None = None) -> Model:
    """Load a model from a folder, or from the Hugging Face hub. Nothing in it is run as code.

    Args:
        path: A folder that `Model.save`, `fffner train` or `fffner export` wrote. Only "hf://ORG/NAME", with an
            optional "@REVISION", downloads anything.
        device: "cpu", "mps", "cuda" or "cuda:N". By default the fastest present.

    Raises:
        ModelError: The model is missing, damaged or of a newer format, or fffner-runtime cannot run it.
        ConfigError: The device is unknown or absent.
    """
    return Model(load_model(Path(path), device))
