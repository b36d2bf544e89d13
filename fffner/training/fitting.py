"""From records to a trained method. The pipeline's stages and `fffner.train` are both built from these steps."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from fffner.config.base import given_keys, merge
from fffner.config.languages import known_language, language_of, log_choice
from fffner.datasets.folds import MOST_UNLABELLED, random_choice
from fffner.decoding import resolve
from fffner.encoders.device import Device, keep_cast_weights
from fffner.encoders.frozen import remembering_vectors
from fffner.errors import ConfigError, InputError, TrainingError
from fffner.evaluation.metrics import measure
from fffner.formats.parsing.tags import outermost
from fffner.methods import method_class
from fffner.methods.base import Epoch, Example, Method, MethodContext, read_unlabelled, write_unlabelled
from fffner.model.scoring import score_records
from fffner.model.trained import Trained, describe
from fffner.records import Record
from fffner.storage.hashes import hash_path, hash_records, hash_value
from fffner.storage.manifest import Training
from fffner.storage.tables import read_rows, write_rows
from fffner.text.learning import learn_splitting
from fffner.text.sentences import Sentence, Span, Splitting, prediction_sentences, training_sentences
from fffner.training.trainer import Checkpoint, Trainer, TrainingState, reproducible

logger = logging.getLogger(__name__)

# A finished model is scored on this many of its training sentences, to see that it has learned.
_CHECKED_SENTENCES = 16


def with_flags(settings: Mapping[str, Any], recipe: str | None, language: str | None) -> dict[str, Any]:
    """The settings, with those that have a flag or an argument of their own."""
    chosen = {} if language is None else {"propose": {"language": known_language(language)}}
    return merge(settings, {"recipe": recipe, **chosen})


def make_context(
    method: str,
    backbone: str | None,
    values: Mapping[str, Any],
    label_names: Mapping[str, str],
    *,
    seed: int = 0,
    device: str | None = None,
    warn: bool = True,
    records: Sequence[Record] = (),
) -> MethodContext[Any]:
    """Check a method's settings as the user gave them. No backbone means the method's default.

    That default follows the language of `records`, unless the settings name one. With `warn`, the choice is logged,
    and each setting that has no effect gets a warning.
    """
    kind, where = method_class(method), f"The settings of {method}"
    settings = kind.parse_settings(values, where)
    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise ConfigError(f"The seed must be a whole number from 0 to {2**32 - 1}, found {seed!r}.")
    if backbone:
        settings = kind.for_named_backbone(settings)
    elif records and "propose.language" not in given_keys(values):
        language = language_of(records)
        settings = kind.parse_settings(with_flags(values, None, language), where)
        if warn:
            log_choice(language, kind.own_encoders(settings))
    source = backbone or kind.own_backbone(settings)
    context = MethodContext(method, source, settings, label_names, Device.choose(device), seed, is_named=bool(backbone))
    if warn:
        kind.warn_of_unused_settings(values, where, context)
    return context


@dataclass(frozen=True)
class Fitting:
    """Trains a method on records, in three steps that pass files to each other: `propose`, `sample` and `train`."""

    context: MethodContext[Any]
    records: Sequence[Record]
    # A student takes its teacher's splitting. Any other model learns its own from the records.
    inherited_splitting: Splitting | None = None

    def __post_init__(self) -> None:
        if not any(record.entities for record in self.records):
            source = self.records[0].source if self.records else ""
            raise InputError(f"{source or 'The training data'} has no entity, so there is nothing to learn.")

    @cached_property
    def kind(self) -> type[Method[Any]]:
        return method_class(self.context.method)

    @cached_property
    def splitting(self) -> Splitting:
        return self.inherited_splitting or learn_splitting(self.records)

    @cached_property
    def sentences(self) -> list[Sentence]:
        size, limit = self.context.pieces.size, self.kind.piece_limit(self.context)
        sentences = [s for record in self.records for s in training_sentences(record, size, limit, self.splitting)]
        if self.kind.judges_spans:
            return sentences
        flat = [replace(s, entities=tuple(Span(*span) for span in outermost(s.entities))) for s in sentences]
        if dropped := sum(len(s.entities) for s in sentences) - sum(len(s.entities) for s in flat):
            logger.warning(
                "%s is flat: it leaves out %d entities that overlap a longer one.", self.context.method, dropped
            )
        return flat

    def run(self, checkpoints: Path | None = None, unlabelled: Iterable[Record] | None = None) -> Trained:
        """Propose, sample and train in one go, with the files between them in a temporary folder."""
        with TemporaryDirectory() as folder:
            prepared, samples = Path(folder), Path(folder, "samples")
            samples.mkdir()  # a method with no epochs writes nothing into it
            self.propose(prepared, unlabelled)
            self.sample(prepared, samples)
            return self.train(prepared, samples, checkpoints)

    def propose(self, out: Path, unlabelled: Iterable[Record] | None = None) -> None:
        """Do the method's work with the frozen backbone, and write the results into `out`."""
        if unlabelled is not None:
            write_unlabelled(self._choose(unlabelled), out)
        with reproducible(self.context.device.place, self.context.seed):
            self.kind.prepare(self.context, self.sentences, out)

    def sample(self, prepared: Path, out: Path) -> list[Path]:
        """Write one Parquet file for each epoch."""
        epochs = self.kind.draw(self.context, self.sentences, prepared, np.random.default_rng(self.context.seed))
        paths = self._epoch_paths(out)
        for path, epoch in zip(paths, epochs, strict=True):
            write_rows(path, "examples", ({"step": n, **e._asdict()} for n, step in enumerate(epoch) for e in step))
        return paths

    def train(self, prepared: Path, samples: Path, checkpoints: Path | None = None) -> Trained:
        """Train on the files in `samples`, after the method's source task if it has one."""
        context = self.context
        fingerprint = hash_records(self.records)
        identity = [context.method, context.backbone, context.settings.model_dump(), context.seed, fingerprint]
        identity.append(self.splitting.model_dump(mode="json"))
        checkpoint = Checkpoint(checkpoints, hash_value([identity, hash_path(samples)])) if checkpoints else None
        source_task = self.kind.source_task(context)
        source = Fitting(*source_task).run(checkpoints).method if source_task else None
        with reproducible(context.device.place, context.seed), remembering_vectors():
            method = self.kind(context).to(context.device.place)
            method.splitting = self.splitting
            method.start(self.sentences, prepared)
            if source:
                method.transfer_from(source)
            epochs = [_read_epoch(path) for path in self._epoch_paths(samples)]
            state = Trainer(method, epochs).run(checkpoint) if epochs else TrainingState(0, 0.0, [])
            keep_cast_weights(method.eval())
            started = time.monotonic()
            with torch.no_grad(), context.device.autocast():
                method.finish()
            seconds = state.seconds + time.monotonic() - started
            f1 = self._check_learned(method)
        training = Training(
            data_fingerprint=fingerprint,
            records=len(self.records),
            entities=sum(len(record.entities) for record in self.records),
            seed=context.seed,
            steps=state.steps,
            seconds=round(seconds, 1),
            hardware=context.device.describe(),
            losses=[round(loss, 5) for loss in state.losses],
            f1_on_training_text=round(f1, 1),
        )
        manifest = describe(method, training)
        if count := len(read_unlabelled(prepared)):
            manifest.extra_inputs.append(f"{count} unlabelled sentences, for self-training.")
        return Trained(method, manifest, self.records)

    def _choose(self, unlabelled: Iterable[Record]) -> list[Sentence]:
        if not self.kind.reads_unlabelled(self.context.settings):
            raise ConfigError(
                "Only the probe learns from unlabelled text: use the method probe, or fff with its fast recipe. "
                "`fffner distill` teaches a tagger with such text."
            )
        size, limit = self.context.pieces.size, self.kind.piece_limit(self.context)
        sentences = (s for record in unlabelled for s in prediction_sentences(record, size, limit, self.splitting))
        chosen, total = random_choice(sentences, MOST_UNLABELLED, self.context.seed)
        logger.info("Training reads %d of the %d unlabelled sentences.", len(chosen), total)
        return chosen

    def _epoch_paths(self, folder: Path) -> list[Path]:
        return [
            folder / f"epoch-{number:03}.parquet"
            for number in range(1, self.kind.epoch_count(self.context.settings) + 1)
        ]

    def _check_learned(self, method: Method[Any]) -> float:
        """The F1 on a sample of the training sentences. Raises `TrainingError` if it is below `train.min_f1`."""
        annotated = [sentence for sentence in self.sentences if sentence.entities]
        gold = [sentence.to_record() for sentence in annotated[:: -(-len(annotated) // _CHECKED_SENTENCES)]]
        predicted = [resolve(record.entities, method.threshold) for record in score_records(method, gold)]
        method.counts.clear()
        f1, settings = measure(gold, predicted, resamples=1).f1, self.context.settings
        if f1 < settings.train.min_f1:
            remedy = (
                f"Raise sample.epochs from {settings.sample.epochs}, or add sentences. Bring train.learning_rate "
                f"(now {settings.train.learning_rate:g}) to between 2e-5 and 1e-4 for a base-size backbone"
                if self.kind.epoch_count(settings)
                else "Add sentences"
            )
            raise TrainingError(
                f"The model learned nothing: its F1 on its own training sentences is {f1:.1f}. {remedy}, and see "
                "whether `fffner check` finds the backbone unfit for the text. train.min_f1=0 keeps such a model."
            )
        return f1


def _read_epoch(path: Path) -> Epoch:
    return [list(_examples(rows)) for _, rows in groupby(read_rows(path, "examples"), lambda row: row["step"])]


def _examples(rows: Iterator[dict[str, Any]]) -> Iterator[Example]:
    return (Example(row["sentence"], row["start"], row["end"], row["label"]) for row in rows)
