import json
import random
import string
import subprocess
import sys
import time
import tracemalloc
from dataclasses import replace

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from fffner.annotation.checking import check_annotations
from fffner.records import Entity, Record

ENGLISH = "the ferry left the harbour at nine"
RUSSIAN = "паром вышел из гавани в девять"
CHINESE = "渡轮九点离开港口"


def record(text, *labelled):
    entities = [Entity(text.index(part), text.index(part) + len(part), label, part) for part, label in labelled]
    return Record(text, tuple(sorted(entities)))


def warnings(*records, about="", tokenizer=None):
    placed = [replace(one, source="notes.jsonl", place=f"line {line}") for line, one in enumerate(records, 1)]
    return [warning for warning in check_annotations(placed, tokenizer=tokenizer).warnings if about in warning]


def test_clean_records_are_counted_without_warnings():
    records = [record(f"Mira met Tove on day {day}", ("Mira", "PER"), ("Tove", "PER")) for day in range(3)]
    assert json.loads(json.dumps(check_annotations(records).to_dict())) == {
        "records": 3,
        "counts": {"PER": {"entities": 6, "records": 3}},
        "out_of_reach": {"entities": 0, "share": 0, "causes": {"word": 0, "sentence": 0, "line": 0, "window": 0}},
        "warnings": [],
        "findings": [],
    }


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([], "There is no entity from the input"),
        ([record("Nothing here")], "There is no entity from notes.jsonl, line 1"),
        (
            [record("Hello"), record("Mira", ("Mira", "PER"))],
            "'PER' is rare, with 1 entity (first in notes.jsonl, line 2)",
        ),
        (
            [record("Mira", ("Mira", "PER")), record("Tove", ("Tove", "per"))],
            "'PER' (notes.jsonl, line 1) and 'per' (notes.jsonl, line 2) differ only in letter case",
        ),
        (
            [record("to Carrow", ("Carrow", "LOC")), record("Carrow won", ("Carrow", "ORG"))],
            "'Carrow' is labelled 'LOC' in notes.jsonl, line 1 and 'ORG' in notes.jsonl, line 2",
        ),
        (
            [record("We left Port Port Ellery."), record("to Port Ellery", ("Port Ellery", "LOC"))],
            "'Port Ellery' is labelled 'LOC' in notes.jsonl, line 2 and unlabelled in notes.jsonl, line 1",
        ),
        (
            [record("他去了青岛", ("青岛", "LOC")), record("青岛很美")],
            "'青岛' is labelled 'LOC' in notes.jsonl, line 1 and un",
        ),
        (
            [record("Bank of New Carrow", ("Bank of New Carrow", "ORG"), ("of", "X"), ("Carrow", "LOC"))],
            "'Bank of New Carrow' ('ORG') and 'Carrow' ('LOC') overlap in notes.jsonl, line 1",
        ),
        ([record("Hello")] * 2, "notes.jsonl, line 2 repeats that in notes.jsonl, line 1. Remove one."),
        ([record("Mira"), record("Mira", ("Mira", "PER"))], "line 1, with other entities"),
        ([record("Miranda left", ("Mira", "PER"))], "'Mira' cuts the word 'Miranda' in notes.jsonl, line 1"),
    ],
)
def test_each_problem_is_named_with_its_place(records, expected):
    assert len(warnings(*records, about=expected)) == 1


def test_look_alikes_are_not_problems():
    records = [
        record("Carrow is near", ("Carrow", "LOC")),
        record("Bank of Carrow", ("Bank of Carrow", "ORG")),
        record("The Carrowmore carrow"),
        record("王明青岛人", ("王明", "PER"), ("青岛", "LOC")),
        record("Mira's boat", ("Mira", "PER")),
    ]
    assert warnings(*records) == warnings(*records, about="is rare")


def test_unlabelled_phrases_equal_a_plain_search():
    rng = random.Random(0)
    for _ in range(200):
        phrases = {" ".join(rng.choices(["aa", "bb"], k=rng.randint(1, 4))) for _ in range(4)}
        words = rng.choices(["aa", "bb", "cc"], k=8)
        found = [(a, b) for a in range(8) for b in range(a + 1, 9) if " ".join(words[a:b]) in phrases]
        outermost = [
            span for span in found if not any(o != span and o[0] <= span[0] and span[1] <= o[1] for o in found)
        ]
        expected = []
        for first, end in outermost:
            if not expected or 3 * first > expected[-1][1]:
                expected.append((3 * first, 3 * end - 1))
        records = [record(phrase, (phrase, "X")) for phrase in sorted(phrases)] + [record(" ".join(words))]
        missed = [finding.location for finding in check_annotations(records).findings if finding.kind == "unlabelled"]
        assert [(location.start, location.end) for location in missed] == expected


def test_every_finding_is_listed_once_with_its_offsets():
    records = [
        record("Carrow won", ("Carrow", "ORG")),
        record("to Carrow", ("Carrow", "LOC")),
        record("Carrow, Carrow and Carrow", ("Carrow", "LOC")),
        record("Miranda Holt", ("Mira", "org"), ("Miranda Holt", "ORG")),
        record("to Carrow", ("Carrow", "LOC")),
    ]
    findings = check_annotations(records, notes=["Left out one."]).to_dict()["findings"]
    assert [(f["kind"], f["record"], f["start"], f["end"], f["other"] and f["other"]["record"]) for f in findings] == [
        ("reading", None, None, None, None),
        ("rare_type", 4, 0, 4, None),
        ("rare_type", 1, 0, 6, None),
        ("rare_type", 2, 3, 9, None),
        ("letter_case", 4, 0, 4, 1),
        ("two_types", 1, 0, 6, 2),
        ("unlabelled", 3, 8, 14, 1),
        ("unlabelled", 3, 19, 25, 1),
        ("overlap", 4, 0, 12, 4),
        ("duplicate", 5, None, None, 2),
        ("cut_word", 4, 0, 4, None),
    ]
    assert all(f["text"] == records[f["record"] - 1].text[f["start"] : f["end"]] for f in findings if f["end"])
    assert len(warnings(*records, about="unlabelled in")) == 1


def test_many_warnings_of_a_kind_are_counted():
    found = warnings(*[record("Hello")] * 13, about="repeats")
    assert len(found) == 5
    assert found[-1].endswith("(7 more of this kind.)")


def test_a_long_phrase_that_almost_recurs_everywhere_takes_linear_time():
    phrase = "la " * 10_000 + "end"
    start = time.process_time()
    assert warnings(record(phrase, (phrase, "SONG")), record("la " * 30_000), about="unlabelled") == []
    assert time.process_time() - start < 3


def word_pieces(*pieces):
    vocabulary = ["[UNK]", *dict.fromkeys(prefix + piece for piece in pieces for prefix in ("", "##"))]
    tokenizer = Tokenizer(models.WordPiece({piece: index for index, piece in enumerate(vocabulary)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return tokenizer


def byte_pieces():
    tokenizer = Tokenizer(models.BPE({byte: i for i, byte in enumerate(pre_tokenizers.ByteLevel.alphabet())}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return tokenizer


def unigram_pieces():
    return Tokenizer(models.Unigram([("<unk>", 0), *((letter, -1) for letter in string.ascii_lowercase)], 0))


@pytest.mark.parametrize(
    ("text", "tokenizer", "expected"),
    [
        (ENGLISH + " 12345 !!!", word_pieces(*ENGLISH.split()), None),
        (RUSSIAN, word_pieces(*RUSSIAN.split()), None),
        (CHINESE, word_pieces(*CHINESE), None),
        (CHINESE, word_pieces(*ENGLISH.split()), "100% of its letters become the unknown piece"),
        (CHINESE, unigram_pieces(), "100% of its letters become the unknown piece"),
        (CHINESE, byte_pieces(), "3.0 pieces a letter"),
        (f"{ENGLISH} {ENGLISH} {RUSSIAN}", word_pieces(*ENGLISH.split(), *RUSSIAN), "1.0 pieces a letter"),
    ],
)
def test_vocabulary_coverage_depends_on_the_script(text, tokenizer, expected):
    found = warnings(record("42"), record(text), about="vocabulary", tokenizer=tokenizer)
    assert len(found) == (expected is not None)
    assert all(f"{expected} (first in notes.jsonl, line 2). Name a backbone" in warning for warning in found)


def test_a_long_word_is_checked_in_little_memory():
    word = record("ab" + "c" * 1_000_000, ("ab", "X"))
    tracemalloc.start()
    try:
        assert len(warnings(word, about="cuts the word 'abccc")) == 1
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10 * len(word.text)


def test_checking_annotations_imports_no_data_frames():
    code = "import sys, fffner.annotation.checking; print(sorted({'polars', 'pandas'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
