from dataclasses import replace

import pytest
from tiny import ROOT

import fffner
from fffner import Entity, InputError, Record
from fffner.annotation.suggesting import pick_doubtful, pick_texts, pick_varied
from fffner.formats.parsing.tags import record_from_tokens

THRESHOLDS = {"PER": 0.25, "LOC": 0.25}
SENTENCE = "She guarded the harbour for years."


def texts(*records, done=(), count=99, pool=2000, seed=0, documents=False):
    given = [Record(record) if isinstance(record, str) else record for record in records]
    picked = pick_texts(None, given, map(Record, done), count=count, pool=pool, seed=seed, documents=documents)
    return [record.text for record in sorted(picked, key=lambda record: record.meta["offset"])]


def scored(text, phrase, score, label="PER"):
    """One token, so that length plays no part."""
    start = text.index(phrase)
    return Record(text, (Entity(start, start + len(phrase), label, phrase, score),), ((0, len(text)),))


def test_doubt_comes_first_and_a_phrase_or_a_near_copy_is_not_asked_twice():
    pool = [
        scored("Ida sails north", "Ida", 0.999),
        scored("the ferry to Kiel is late", "Kiel", 0.5),
        scored("nobody knows Kiel", "Kiel", 0.45),
        scored("the ferry to Riga is late", "Riga", 0.55),
        scored("we buy from Acme now", "Acme", 0.7),
    ]
    assert pick_doubtful(pool, THRESHOLDS, 3) == [1, 4, 3]
    assert sorted(pick_doubtful(pool, THRESHOLDS, 9)) == [0, 1, 2, 3, 4]


def test_a_type_that_the_phrase_lacks_elsewhere_is_a_doubt():
    pool = [scored(f"{word} Jordan", "Jordan", 1, label) for word, label in [("a", "PER"), ("b", "PER"), ("c", "LOC")]]
    assert pick_doubtful([scored("we met Ida", "Ida", 0.99), *pool], THRESHOLDS, 1) == [3]


def test_a_span_far_below_its_types_threshold_is_no_doubt():
    pool = [scored("we met Ida", "Ida", 0.1), scored("we saw Rio", "Rio", 0.06, "LOC")]
    assert pick_doubtful(pool, THRESHOLDS, 1) == [0]
    assert pick_doubtful(pool, THRESHOLDS | {"PER": 0.9}, 1) == [1]


def test_a_first_batch_covers_every_kind_of_sentence():
    frames = ["your order {} has left our store"] * 50 + ["please pay invoice {} by friday", "the call at {} was moved"]
    pool = [Record(frame.format(number)) for number, frame in enumerate(frames)]
    assert {frames[index] for index in pick_varied(pool, 3)} == set(frames)


@pytest.mark.parametrize("heading", ["Security Officer", "Head of Port Security Operations", "2019 - 2021", "保安主管"])
def test_a_fragment_joins_a_sentence_or_is_left_out(heading):
    assert texts(f"{heading}\n\n{SENTENCE}") == [f"{heading}\n\n{SENTENCE}"]
    assert texts(f"{SENTENCE}\n\n{heading}") == [f"{SENTENCE}\n\n{heading}"]
    assert texts(heading, SENTENCE) == [SENTENCE]
    assert texts(f"{heading}\n\nIt was done last year.", SENTENCE, done=["It was done last year."]) == [SENTENCE]


def test_fragments_are_picked_where_there_is_nothing_else_and_tokens_stay_as_they_came():
    assert sorted(texts("Oak Table", "Pine Shelf")) == ["Oak Table", "Pine Shelf"]
    assert "Oslo 1996" in texts(record_from_tokens(["Oslo", "1996"], ["O", "O"]), SENTENCE)


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_a_long_list_is_cut_between_its_lines_and_loses_none(gap):
    lines = [f"Skill Number {number}" for number in range(201)]
    passages = texts(gap.join(lines))
    assert [line for passage in passages for line in passage.split(gap)] == lines
    assert all(8 <= len(passage.split(gap)) <= 41 for passage in passages)


def test_a_users_columns_keep_their_values_beside_the_origin():
    (picked,) = pick_texts(None, [Record(f" {SENTENCE}", meta={"doc_id": 0, "offset": 9})], count=1, pool=1, seed=0)
    assert picked.meta == {"doc_id": 0, "meta_offset": 9, "document": 0, "offset": 1}


def test_the_pool_is_a_random_choice_that_the_seed_fixes():
    corpus = [f"This is sentence number {number}." for number in range(200)]
    first, again, other = (texts(*corpus, pool=10, seed=seed) for seed in (0, 0, 1))
    assert len(first) == 10 and first == again and set(first) != set(other)
    documents = [" ".join(corpus[start : start + 20]) for start in range(0, 200, 20)]
    assert len(texts(*documents, count=2, pool=10, documents=True)) == 2


def test_what_the_model_was_trained_on_is_never_picked():
    model = fffner.load(ROOT / "tests/fixtures/methods-format-1/tagger")
    trained_on = [replace(record, entities=()) for record in model.annotations]
    assert [r.text for r in pick_texts(model, [*trained_on, Record(SENTENCE)], count=9, pool=99, seed=0)] == [SENTENCE]
    with pytest.raises(InputError, match="annotated already"):
        pick_texts(model, trained_on, count=9, pool=99, seed=0)
