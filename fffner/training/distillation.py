"""A teacher labels unlabelled text, and a one-pass student learns from that and from the gold sentences."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fffner.config.base import given_keys, merge
from fffner.config.labels import Relabelling
from fffner.config.languages import STUDENTS, language_of, log_choice
from fffner.datasets.folds import random_choice
from fffner.datasets.mentions import Completion, complete_first_mentions
from fffner.datasets.splits import labels_of
from fffner.errors import InputError
from fffner.labellers import Labeller
from fffner.methods.base import MethodContext
from fffner.methods.tagger import Student
from fffner.model.changes import Changes
from fffner.model.migrate import without_abbreviations
from fffner.model.model import Model
from fffner.progress import counted
from fffner.records import Record
from fffner.training.fitting import Fitting, make_context, with_flags

logger = logging.getLogger(__name__)

SENTENCES = 8000
# On less text, a student takes as many steps as on this much.
_FEW_SENTENCES = 4000
_WHERE = "The settings of student"


def distill(
    teacher: Model,
    gold: Sequence[Record],
    unlabelled: Iterable[Record],
    *,
    backbone: str | None = None,
    settings: Mapping[str, Any] | None = None,
    sentences: int | None = None,
    seed: int = 0,
    checkpoints: Path | None = None,
    device: str | None = None,
    keep_annotations: bool = False,
) -> Model:
    """`settings` change the student's recipe; `sentences` bounds the teacher's work."""
    settings, chosen = settings or {}, choose_sentences(teacher, unlabelled, sentences or SENTENCES, seed)
    language: str = Student().parse_settings(settings, _WHERE).propose.language
    if not backbone and "propose.language" not in given_keys(settings):
        language = language_of(chosen)
        log_choice(language, [STUDENTS[language]])
    # Check the settings and the backbone before the slow labelling.
    named, backbone = bool(backbone), backbone or STUDENTS[language]
    context = make_context("student", backbone, settings, {}, seed=seed, device=device, warn=False)
    Student().warn_of_unused_settings(settings, _WHERE, context.changed(is_named=named))
    # The gold records lack a type that only rules find, so it is left to the rules, unless the teacher has only rules.
    learned = set(teacher.manifest.learned_labels)
    labelled = label_sentences(teacher, chosen, teacher.manifest.rules.keys() - learned if learned else ())
    student = teach(teacher, gold, labelled, context, with_flags(settings, None, language), checkpoints)
    return student.with_training_text(gold, keep_annotations=keep_annotations)


def teach(
    teacher: Model,
    gold: Sequence[Record],
    labelled: Sequence[Record],
    context: MethodContext[Any],
    settings: Mapping[str, Any],
    checkpoints: Path | None = None,
) -> Model:
    """Train a student on the gold records and on those that `teacher` has labelled. `settings` change its recipe.

    It gets the teacher's names, rules, hashes and splitting, but not the thresholds: its scores are on another scale.
    """
    completion = complete_first_mentions(gold) if context.settings.propose.label_repeats else Completion(gold)
    completion.warn()
    records, manifest = [*completion.records, *labelled], teacher.manifest.without_local_paths()
    if not (labels := labels_of(records)):
        raise InputError("The teacher finds no entity in the unlabelled text, so a student has nothing to learn.")
    names = {label: manifest.label_names.get(label, label) for label in (*labels, *manifest.learned_labels)}
    values = merge(student_recipe(context.config.hidden_size, len(records)), settings)
    context = context.changed(settings=Student().parse_settings(values, _WHERE), label_names=names)
    splitting = None if teacher.scorer is None else without_abbreviations(teacher.splitting)
    student = Fitting(context, records, splitting, keeps="nothing", is_complete=True).run(checkpoints)
    labeller = "rules" if teacher.scorer is None else f"{manifest.method} on {manifest.backbone}"
    used = f"{len(labelled)} unlabelled sentences, model-labelled by {labeller}."
    student.manifest.extra_inputs = [*manifest.extra_inputs, used]
    student.manifest.hashes, student.manifest.earlier_labels = manifest.hashes, manifest.earlier_labels
    return student.changed(Changes(rules=teacher.matcher.rules, before_training=Relabelling(manifest.former_names)))


def student_recipe(width: int, sentences: int) -> dict[str, Any]:
    """A narrower backbone takes a higher learning rate and more steps. Fewer sentences get more epochs."""
    narrower = min(2, max(1, 768 / width))
    epochs = round(narrower * max(1, _FEW_SENTENCES / sentences))
    return {"sample": {"epochs": epochs}, "train": {"learning_rate": 5e-5 * narrower**2}}


def choose_sentences(teacher: Model, unlabelled: Iterable[Record], most: int, seed: int) -> list[Record]:
    """A random choice of the text's sentences. Any entities in the input are ignored."""
    chosen, total = random_choice(_sentences(teacher, unlabelled), most, seed)
    logger.info("The model reads %d of the %d unlabelled sentences.", len(chosen), total)
    return chosen


def label_sentences(labeller: Labeller, chosen: Sequence[Record], left_out: Iterable[str] = ()) -> list[Record]:
    """The sentences with the labeller's entities, except those of the types that are `left_out`."""
    predicted = counted("Labelling", labeller.predict_many(chosen), len(chosen))
    return list(map(Relabelling(dict.fromkeys(left_out)).record, predicted))


def _sentences(teacher: Model, records: Iterable[Record]) -> Iterator[Record]:
    """Each sentence as a record with no entities. Tokens stay tokens, and raw text keeps its spacing and lines."""
    for record in records:
        for sentence in teacher.sentences(record):
            first, last = sentence.ranges[0][0], sentence.ranges[-1][1]
            words = record.words and tuple((start - first, end - first) for start, end in sentence.ranges)
            yield replace(record, text=record.text[first:last], entities=(), pages=None, words=words, meta={})
