"""Whatever splits text takes time in proportion to its length, however repetitive the text is."""

import random
import time
import unicodedata
from functools import partial

import pytest

from fffner.annotation.checking import check_annotations
from fffner.datasets.splits import readable_name
from fffner.records import Entity, Record
from fffner.storage.hashes import hash_value
from fffner.text.compounds import USUAL_JOINS
from fffner.text.identity import text_key
from fffner.text.sentences import UNTRAINED, prediction_sentences, training_sentences
from fffner.text.words import split_words

# Something for each rule: initials, clitics, numbers, stops, closers, marks of two classes, joiners, flags, conjuncts.
PARTS = [*"Aa1.,' \n)。字👩क्", "A.", "'s", "\u0301", "\u0316", "\u0f73", "\u200d", "\u0600", "🇳"]
HARD_UNITS = ["A.", "🇳🇴", "1.", "A", "\u0301\u0316", "👩\u200d", ". )"]
# And for normalising, joins and tables.
PARTS += [*"-\t\r\xad²ﬁ"]
HARD_UNITS += ["ab-\n", "Ab-", "A'", "\t", "a\tb\n", "²", "a²", "\u200b", "\u200c", "- "]


def assert_linear(work, make_input, size):
    """Eight times the size may take 24 times the CPU time, where quadratic work takes 64. One try in three will do."""

    def seconds(length):
        given = make_input(length)
        start = time.process_time()
        work(given)
        return time.process_time() - start

    assert any(seconds(size) < 24 * seconds(size // 8) + 0.02 for _ in range(3)), ascii(make_input(8))


def repetitive(before, unit, after, size):
    return before + unit * (size // len(unit)) + after


def one_piece(_):
    return 1


def predict_sentences(text):
    return list(prediction_sentences(Record(text), one_piece, 64, UNTRAINED.model_copy(update={"joins": USUAL_JOINS})))


@pytest.mark.parametrize("work", [split_words, predict_sentences, text_key, readable_name])
def test_repetitive_text_takes_linear_time(work):
    rng = random.Random(0)
    cases = [("", unit, "x") for unit in HARD_UNITS]
    cases += [tuple("".join(rng.choices(PARTS, k=rng.randint(1, 3))) for _ in range(3)) for _ in range(30)]
    for case in cases:
        assert_linear(work, partial(repetitive, *case), 16_000)


@pytest.mark.parametrize("unit", ["a", "1.1", "A."])
def test_a_word_of_five_million_characters_is_one_word(unit):
    text = unit * (5_000_000 // len(unit))
    assert split_words(text) == [(0, len(text))]


def test_nested_entities_take_linear_time_to_split():
    def nested(words):
        return Record("a " * words, tuple(Entity(0, 2 * end, "X", "a") for end in range(1, words + 1)))

    assert_linear(lambda record: list(training_sentences(record, one_piece, 10**6)), nested, 6000)


def test_many_entities_inside_one_word_take_linear_time_to_check():
    def one_word(size):
        return Record("a" * size, tuple(Entity(start, start + 1, "X", "a") for start in range(0, size, 200)))

    assert_linear(lambda record: check_annotations([record]), one_word, 2_000_000)


def test_a_long_run_of_marks_keeps_its_key():
    rng = random.Random(0)
    for _ in range(50):
        text = "".join(rng.choices("aé\u0301\u0316\u0323\u0344\u0f73\u0903", [1, 1, 50, 50, 50, 20, 20, 1], k=400))
        assert text_key(text) == hash_value(unicodedata.normalize("NFC", text))
