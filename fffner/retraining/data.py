"""The inbox's records, parted into those to train on and those that judge the result."""

from pathlib import Path
from typing import NamedTuple

from fffner.datasets.splits import labels_of
from fffner.formats import read_annotations
from fffner.pipeline.params import RetrainParams
from fffner.records import Record
from fffner.retraining.inbox import read_inbox
from fffner.text.identity import text_key


class Data(NamedTuple):
    """The records are in an order that follows from their texts, so neither file names nor line order shape a model."""

    train: list[Record]
    held_out: list[Record]
    files: dict[str, str]
    notes: list[str]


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
    if unlearned := sorted(set(labels_of(held_out)) - set(labels_of(train))):
        notes.append(f"Only held-out records have {', '.join(unlearned)}, so the model cannot learn it. Annotate more.")
    return Data(train, held_out, files, notes)


def is_held_out(text: str, share: float) -> bool:
    """Stored workspaces rely on this rule: a change to it would move held-out records into training."""
    return int(caseless_key(text)[:8], 16) < share * 16**8


def caseless_key(text: str) -> str:
    """An uncased backbone reads two texts that differ only in case as one, so they stay on one side."""
    return text_key(text.casefold())
