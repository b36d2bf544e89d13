from collections import defaultdict

import pytest

from fffner import Entity, InputError, Record
from fffner.datasets.documents import group_documents
from fffner.datasets.folds import hold_out
from fffner.datasets.splits import Splits

FOOTER = "This message is confidential, and meant for its addressee alone."


def sentence(text, **meta):
    return Record(text, (Entity(0, 3, "PER", text[:3]),), source="a.jsonl", meta=meta)


@pytest.mark.parametrize("key", ["document", "doc_id", "Document ID", "docId"])
def test_copies_and_parts_of_one_document_stay_together(key):
    texts = {"Tom left": "a", "Ida came": "a", "ida  came ": "b", "Mara stayed": "", "Rune stayed": None}
    assert group_documents([Record(text, meta={key: name}) for text, name in texts.items()]) == [[0, 1, 2], [3], [4]]


def test_a_sentence_belongs_to_the_long_record_that_holds_it_and_a_lone_name_does_not():
    texts = ["Dear Ida. Tom has left for Oslo, at last. Bye.", "Tom has left for Oslo , at last .", "Oslo"]
    assert group_documents([Record(text) for text in texts]) == [[0, 1], [2]]


def test_a_footer_joins_no_documents():
    records = [sentence(text, doc_id=n) for n in range(30) for text in (f"Tom sent parcel {n:02}.", FOOTER)]
    assert len(group_documents([*records, Record(FOOTER)])) == 30


def test_the_held_out_splits_keep_documents_whole():
    splits = Splits([sentence(f"Tom sent parcel {n} to {m}.", doc_id=n) for n in range(40) for m in range(10)])
    hold_out(splits, 0, by_document=True)
    sides = defaultdict(set)
    for name, records in splits.tables().items():
        for record in records:
            sides[record.meta["doc_id"]].add(name)
    assert (len(splits.train), len(splits.dev), len(splits.test)) == (280, 40, 80)
    assert {len(names) for names in sides.values()} == {1}


def test_one_document_cannot_be_split():
    with pytest.raises(InputError, match=r"a\.jsonl has too few different sentences or documents"):
        hold_out(Splits([sentence(f"Tom sent parcel {n}.", doc_id=1) for n in range(40)]), 0, by_document=True)
