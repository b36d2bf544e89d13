"""`fffner.Model` and `fffner.load`."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from fffner.config.relabelling import Relabelling
from fffner.config.thresholds import Threshold, Thresholds
from fffner.decoding import clear_of, resolve, resolve_by_type
from fffner.errors import InputError
from fffner.formats import ReadOptions
from fffner.installation import full_package_reported
from fffner.labellers.rule_files import RuleSources, read_rules
from fffner.labellers.rules import RuleMatcher
from fffner.model.destination import ModelDestination
from fffner.model.frames import predict_frame
from fffner.model.inputs import Annotations, annotated_records, text_record
from fffner.records import Record
from fffner.storage.manifest import Manifest
from fffner.text.sentences import UNTRAINED, Sentence, Splitting, prediction_sentences

if TYPE_CHECKING:
    from fffner.methods.scorer import Scorer

logger = logging.getLogger(__name__)

# The longest sentence, in words, where there is no backbone to set a limit.
_WINDOW_WORDS = 256

Frame = TypeVar("Frame")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A recogniser. Get one from `fffner.train` or `fffner.load`. It never changes; `edit` returns another."""

    # A model of rules alone has none.
    method: "Scorer | None"
    manifest: Manifest
    # Empty unless the model keeps its training text. They have the names that it was trained on.
    annotations: Sequence[Record] = ()
    matcher: RuleMatcher = field(default_factory=RuleMatcher)

    @property
    def labels(self) -> tuple[str, ...]:
        """The entity types that the model finds, sorted."""
        return tuple(self.manifest.found_labels)

    @property
    def thresholds(self) -> dict[str, float]:
        """The lowest score that the model keeps, for each type."""
        return self.thresholds_for(None)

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
        thresholds = self.thresholds_for(threshold)
        scored = self.candidates(records, floor=min(thresholds.values()), nested=nested)
        return (self.decide(record, thresholds, nested=nested) for record in scored)

    def predict_frame(self, frame: Frame, column: str, *, threshold: Threshold = None, nested: bool = False) -> Frame:
        """As `predict`, for the texts in one column of a pandas or polars DataFrame.

        Returns:
            A frame of the same library, with a row for each entity: `record` (its text's row, counted from 1), `start`,
            `end`, `label`, `text` and `score`, and then that row's other columns. A pandas frame keeps its index.

        Raises:
            InputError: `frame` is no DataFrame, lacks the column, or has a cell in it that is neither text nor null.
        """
        return predict_frame(partial(self.predict_many, threshold=threshold, nested=nested), frame, column)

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
        from fffner.evaluation.curves import Goal
        from fffner.model.evaluating import evaluate_model

        goal = None if pick_thresholds is None else Goal.parse(pick_thresholds)
        reading = ReadOptions(format=input_format, encoding=encoding, text_column=text_column)
        records = annotated_records(gold, "evaluate", tag_names, reading)
        trained_on = [] if annotations is None else annotated_records(annotations, "evaluate", tag_names, reading)
        return evaluate_model(
            self, records, threshold=threshold, nested=nested, goal=goal, annotations=trained_on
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
        from fffner.model.changes import Changes

        new_rules = None if rules is None else read_rules(rules)
        changes = Changes(Relabelling.of(rename, drop), Thresholds.of(threshold), new_rules, annotations)
        return changes.apply(self)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model as a folder, atomically. It loads offline, wherever it is moved.

        With `overwrite`, only the old model's files are replaced: others in its folder stay, as does an edited README.

        Raises:
            OutputError: `path` holds a model and `overwrite` is false, holds something but no model, belongs to a
                version that retraining has stored, or cannot be written.
        """
        from fffner.model.folder import save_model

        save_model(self, Path(path), ModelDestination(Path(path), overwrite).check_again)

    @property
    def default_threshold(self) -> float:
        """The threshold of each type that has none stored."""
        return 0.0 if self.method is None else self.method.threshold

    @property
    def splitting(self) -> Splitting:
        return UNTRAINED if self.method is None else self.method.splitting

    def thresholds_for(self, threshold: Threshold = None) -> dict[str, float]:
        """The threshold of every type: the one given, else the one stored, else the method's.

        Raises:
            ConfigError: A threshold is out of range, or is for a type that the model does not find.
        """
        given = Thresholds.of(threshold).for_types(self.labels)
        return dict.fromkeys(self.labels, self.default_threshold) | self.manifest.thresholds | given

    def candidates(self, records: Iterable[Record], *, floor: float = 0.0, nested: bool = False) -> Iterator[Record]:
        """Each record with every span that scores `floor` or more, under the present names. They may overlap.

        The rules' matches are among them with a score of 1, and the spans that lose to a match are not.
        """
        if self.method is None or not self.manifest.learned_labels:
            scored: Iterator[Record] = (replace(record, entities=()) for record in records)
        else:
            from fffner.model.scoring import score_records

            scored = score_records(self.method, records, floor=floor)
        if not self.matcher.rules and not self.manifest.relabelled:
            return scored
        return (self._with_rules_and_names(record, nested) for record in scored)

    def decide(self, scored: Record, thresholds: Mapping[str, float] | None = None, *, nested: bool = False) -> Record:
        """A record from `candidates`, with its final entities. `thresholds` has every type; by default, the model's."""
        entities = resolve_by_type(scored.entities, thresholds or self.thresholds, nested=nested)
        return replace(scored, entities=tuple(entities))

    def sentences(self, record: Record) -> Iterator[Sentence]:
        """The sentences as the model reads them."""
        if self.method is None:
            return prediction_sentences(record, lambda _: 1, _WINDOW_WORDS)
        return self.method.split(record)

    def gold(self) -> list[Record]:
        """The training annotations, under the present names. Raises `ModelError` if their file is damaged."""
        return list(map(Relabelling(self.manifest.relabelled).record, self.annotations))

    def with_present_names(self, records: Sequence[Record], *, oldest: bool = False) -> Sequence[Record]:
        """Annotations follow the model's renames and drops, each file from the names that its types fit best.

        Of names that fit equally, as after a swap, the newest are taken, or else the `oldest`.
        """
        former, present = self.manifest.former_names, {label: label for label in self.labels}
        # In a chain from A to B and from B to C, the name C shows that annotations have been renamed already.
        brought = {former[label] for label in former.keys() & present}
        first = {label: label for label in present.keys() - brought} | former
        namings: list[Mapping[str, str | None]] = [first, *self.manifest.earlier_labels, present]
        if not oldest:
            namings.reverse()
        used: defaultdict[str, set[str]] = defaultdict(set)
        for record in records:
            used[record.source].update(entity.label for entity in record.entities)
        everywhere = set().union(*used.values())

        def fit(names: Mapping[str, str | None], labels: set[str]) -> int:
            """A retired name is the strongest sign. A dropped type is the weakest, as any file may still have it."""
            return sum(1 if names[label] is None else 2 if label in present else 3 for label in labels & names.keys())

        def relabelling(labels: set[str]) -> Relabelling:
            best = max(namings, key=lambda names: (fit(names, labels), fit(names, everywhere)))
            names = {**former, **present, **best}
            return Relabelling({label: names[label] for label in labels if names.get(label, label) != label})

        by_source = {source: relabelling(labels) for source, labels in used.items()}
        if changed := sorted({label for found in by_source.values() for label in found.changes}):
            logger.info("The model has renamed or dropped %s, and the annotations follow it.", ", ".join(changed))
        return [by_source[record.source].record(record) for record in records]

    def _with_rules_and_names(self, scored: Record, nested: bool) -> Record:
        matches = self.matcher.find(scored, nested=nested)
        spans = list(clear_of(matches, scored.entities, nested=nested))
        relabelling = Relabelling(self.manifest.relabelled)
        if None in relabelling.changes.values():
            # What loses to a span of a dropped type stays lost, so that a drop changes no other type's entities.
            dropped = [span for span in resolve(spans, 0, nested=nested) if relabelling.name(span.label) is None]
            spans = list(clear_of(dropped, spans, nested=nested))
        return replace(scored, entities=(*matches, *(relabelling.entities(spans) if relabelling else spans)))

    def __repr__(self) -> str:
        kind = " on ".join(filter(None, (self.manifest.method, self.manifest.backbone)))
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
    from fffner.model.folder import load_model

    return load_model(Path(path), device)
