"""A defined abbreviation and its long form are one name."""

from dataclasses import replace

import pytest

from fffner.decoding import resolve
from fffner.model.agreement import with_agreement
from fffner.records import Entity, Record

TEXT = "The Port Office (PO) shut. PO staff met PO Oslo, a POET and the PO."


def scored(*candidates):
    """Each candidate is the text from its start on, its length, its label and its score."""
    spans = ((TEXT.index(at), length, label, score) for at, length, label, score in candidates)
    return Record(TEXT, tuple(Entity(i, i + n, label, TEXT[i : i + n], score) for i, n, label, score in spans))


def found(record):
    return [(e.text, e.label, e.score) for e in resolve(with_agreement(record, 0).entities, 0.3)]


def test_the_long_form_brings_every_mention_of_the_short_one_but_breaks_no_longer_name():
    record = scored(("Port", 11, "ORG", 0.8), ("PO staff", 2, "PER", 0.4), ("PO Oslo", 7, "LOC", 0.5))
    name = ("PO", "ORG", 0.82)  # 1 - (1 - 0.8) * (1 - 0.4 / 4)
    assert found(record) == [("Port Office", "ORG", 0.82), name, name, ("PO Oslo", "LOC", 0.5), name]


def test_the_short_form_brings_the_long_one_and_keeps_a_higher_score():
    assert found(scored(("PO)", 2, "ORG", 0.9), ("PO.", 2, "ORG", 0.7))) == [
        ("Port Office", "ORG", 0.4),
        *(("PO", "ORG", score) for score in (0.9, 0.4, 0.4, 0.7)),
    ]


@pytest.mark.parametrize(
    "record",
    [scored(), scored(("PO.", 2, "ORG", 0.6)), replace(scored(("Port", 11, "ORG", 0.8)), words=((0, len(TEXT)),))],
    ids=["no evidence", "one mention in four", "tokens"],
)
def test_other_scores_stay(record):
    assert with_agreement(record, 0) == record


def test_the_floor_applies_after_the_agreement():
    record = scored(("Port", 11, "ORG", 0.4), ("PO)", 2, "ORG", 0.4), ("PO.", 2, "ORG", 0.4), ("staff", 5, "PER", 0.4))
    assert {(e.text, e.score) for e in with_agreement(record, 0.5).entities} == {("Port Office", 0.52), ("PO", 0.52)}
