"""What a run of retraining reads: the inbox, the gold set, the rules and the unlabelled text."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fffner.config.base import unknown
from fffner.config.relabelling import Relabelling
from fffner.config.thresholds import Thresholds
from fffner.datasets.documents import in_documents_of
from fffner.datasets.folds import unlabelled_choice
from fffner.datasets.splits import labels_of
from fffner.formats import read_annotations
from fffner.formats.reading import read_texts
from fffner.labellers.rule_files import read_rules
from fffner.model.changes import Changes, relabelled_rules
from fffner.pipeline.params import RetrainParams
from fffner.records import Record
from fffner.retraining.inbox import read_inbox


class Data(NamedTuple):
    """The records are in an order that follows from their texts, so neither file names nor line order shape a model.

    Their types are renamed and dropped already. `changes` give the trained model its rules and thresholds.
    """

    train: list[Record]
    gold: list[Record]
    files: dict[str, str]
    notes: list[str]
    changes: Changes
    unlabelled: Sequence[Record] = ()


def collect(workspace: Path, params: RetrainParams, state: Path) -> Data:
    records, files, notes = read_inbox(workspace / params.inbox, state, params.tag_names)
    ordered = [records[key] for key in sorted(records)]
    gold = read_annotations(workspace / params.gold, params.tag_names) if params.gold else []
    taken = in_documents_of(ordered, gold)
    train = [record for index, record in enumerate(ordered) if index not in taken]
    if taken:
        notes.append(f"Left out records whose text or document is in the gold set: {len(taken):,}.")
    changes = _changes(workspace, params, labels_of([*train, *gold]), labels_of(train), notes)
    ruled = {rule.label for rule in changes.rules or ()}
    train = list(map(changes.before_training.record, train))
    # A dropped type that rules find in its place is still judged.
    gold = list(
        map(_for_gold(changes.before_training.keeping(ruled), labels_of(gold), labels_of(ordered)).record, gold)
    )
    if unlearned := sorted(set(labels_of(gold)) - set(labels_of(train)) - ruled):
        notes.append(f"Only the gold set has {', '.join(unlearned)}, so the model cannot learn it. Annotate more.")
    if params.gold and (entities := sum(len(record.entities) for record in gold)) < params.min_entities:
        notes.append(f"The gold set is too small to judge by: it has {entities} of {params.min_entities} entities.")
    texts = read_texts(workspace / params.unlabelled) if params.unlabelled else None
    return Data(train, gold, files, notes, changes, unlabelled_choice(texts, gold, 0) if texts else ())


def _for_gold(relabelling: Relabelling, gold: list[str], inbox: list[str]) -> Relabelling:
    """A gold set that has the new names already is not renamed again, as a chain from A to B and B to C would do."""
    before, after = set(inbox), set(relabelling.names(inbox))
    if len((after - before).intersection(gold)) <= len((before - after).intersection(gold)):
        return relabelling
    return Relabelling({label: name for label, name in relabelling.changes.items() if label not in after})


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
