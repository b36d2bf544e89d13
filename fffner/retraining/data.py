"""The inbox's records, parted into those to train on and those that judge the result."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fffner.config.base import unknown
from fffner.config.relabelling import Relabelling
from fffner.config.thresholds import Thresholds
from fffner.datasets.splits import labels_of
from fffner.datasets.unlabelled import unlabelled_choice
from fffner.formats import read_annotations
from fffner.formats.reading import read_texts
from fffner.model.changes import Changes, relabelled_rules
from fffner.model.rule_files import read_rules
from fffner.pipeline.params import RetrainParams
from fffner.records import Record
from fffner.retraining.inbox import read_inbox
from fffner.text.identity import text_key


class Data(NamedTuple):
    """The records are in an order that follows from their texts, so neither file names nor line order shape a model.

    Their types are renamed and dropped already. `changes` give the trained model its rules and thresholds.
    """

    train: list[Record]
    held_out: list[Record]
    files: dict[str, str]
    notes: list[str]
    changes: Changes
    unlabelled: Sequence[Record] = ()


def collect(workspace: Path, params: RetrainParams, state: Path) -> Data:
    records, files, notes = read_inbox(workspace / params.inbox, state, params.tag_names)
    ordered = [records[key] for key in sorted(records)]
    if params.gold:
        held_out = read_annotations(workspace / params.gold, params.tag_names)
    else:
        held_out = [record for record in ordered if is_held_out(record.text, params.held_out)]
    taken = {caseless_key(record.text) for record in held_out}
    train = [record for record in ordered if caseless_key(record.text) not in taken]
    if params.gold and len(train) < len(ordered):
        notes.append(f"Left out records whose text is in the gold set: {len(ordered) - len(train):,}.")
    changes = _changes(workspace, params, labels_of([*train, *held_out]), labels_of(train), notes)
    ruled = {rule.label for rule in changes.rules or ()}
    train = list(map(changes.before_training.record, train))
    # A dropped type that rules find in its place is still judged.
    held_out = list(map(changes.before_training.keeping(ruled).record, held_out))
    if unlearned := sorted(set(labels_of(held_out)) - set(labels_of(train)) - ruled):
        notes.append(f"Only held-out records have {', '.join(unlearned)}, so the model cannot learn it. Annotate more.")
    texts = read_texts(workspace / params.unlabelled) if params.unlabelled else None
    return Data(train, held_out, files, notes, changes, unlabelled_choice(texts, held_out, 0) if texts else ())


def _changes(
    workspace: Path, params: RetrainParams, annotated: list[str], trained: list[str], notes: list[str]
) -> Changes:
    """A type that the parameters name may not have reached the inbox yet, so an unknown one is only noted."""
    relabelling, thresholds = Relabelling.of(params.rename, params.drop), Thresholds.of(params.threshold)
    rules = read_rules(workspace / params.rules) if params.rules else []
    known, learned = sorted({*annotated, *(rule.label for rule in rules)}), relabelling.names(trained)
    for label, name in relabelling.changes.items():
        if label not in known:
            notes.append(f"In retrain.{'rename' if name else 'drop'}: {unknown('type', label, known)}")
    for label in thresholds.by_type:
        if label not in learned:
            notes.append(f"In retrain.threshold: {unknown('learned type', label, learned)}")
    by_type = {label: threshold for label, threshold in thresholds.by_type.items() if label in learned}
    return Changes(
        thresholds=Thresholds(thresholds.general, by_type),
        rules=relabelled_rules(rules, relabelling, annotated) or None,
        before_training=relabelling,
    )


def is_held_out(text: str, share: float) -> bool:
    """Stored workspaces rely on this rule: a change to it would move held-out records into training."""
    return int(caseless_key(text)[:8], 16) < share * 16**8


def caseless_key(text: str) -> str:
    """An uncased backbone reads two texts that differ only in case as one, so they stay on one side."""
    return text_key(text.casefold())
