"""A teacher labels unlabelled text, and a one-pass student learns from that and from the gold sentences."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fffner.backbones.loading import load_config
from fffner.config.base import merge
from fffner.methods.base import Method
from fffner.model.decoding import resolve
from fffner.model.trained import Trained
from fffner.records import Record
from fffner.training.fitting import Fitting, make_context
from fffner.training.unlabelled import score_sample, sentences_of

logger = logging.getLogger(__name__)

STUDENT = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = 4000


def distill(
    teacher: Method[Any],
    gold: Sequence[Record],
    unlabelled: Iterable[Record],
    *,
    backbone: str | None = None,
    settings: Mapping[str, Any] | None = None,
    sentences: int | None = None,
    seed: int = 0,
    checkpoints: Path | None = None,
) -> Trained:
    """`settings` change the student's recipe; `sentences` bounds the teacher's work."""
    backbone = backbone or STUDENT
    # Check the settings and the backbone before the slow labelling.
    load_config(make_context("student", backbone, settings or {}, {}, seed=seed).backbone)
    labelled = label_sentences(teacher, unlabelled, sentences or SENTENCES, seed)
    return teach(teacher, gold, labelled, backbone, settings or {}, seed, checkpoints)


def teach(
    teacher: Method[Any],
    gold: Sequence[Record],
    labelled: Sequence[Record],
    backbone: str,
    settings: Mapping[str, Any],
    seed: int = 0,
    checkpoints: Path | None = None,
) -> Trained:
    """Train a student on the gold records and on those that `teacher` has labelled."""
    records = [*gold, *labelled]
    names = {entity.label: entity.label for record in gold for entity in record.entities} | {
        **teacher.context.label_names
    }
    values = merge(student_recipe(load_config(backbone).hidden_size, len(records)), settings)
    device = str(teacher.context.device.place)
    context = make_context("student", backbone, values, names, seed=seed, device=device, warn=False)
    student = Fitting(context, records).run(checkpoints)
    labeller = f"{teacher.context.method} on {teacher.context.backbone}"
    used = f"{len(labelled)} unlabelled sentences, model-labelled by {labeller}."
    student.manifest.extra_inputs = [*teacher.extra_inputs(), used]
    return student._replace(annotations=gold)


def student_recipe(width: int, sentences: int) -> dict[str, Any]:
    """A narrower backbone takes a higher learning rate and more steps. Fewer sentences get more epochs."""
    narrower = min(2, max(1, 768 / width))
    epochs = round(narrower * max(1, SENTENCES / sentences))
    return {"sample": {"epochs": epochs}, "train": {"learning_rate": 5e-5 * narrower**2}}


def label_sentences(teacher: Method[Any], unlabelled: Iterable[Record], most: int, seed: int) -> list[Record]:
    """A random choice of the text's sentences, with the teacher's entities. Any entities in the input are ignored."""
    scored = score_sample(teacher, sentences_of(teacher, unlabelled), most, seed)
    return [replace(record, entities=tuple(resolve(record.entities, teacher.threshold))) for record in scored]
