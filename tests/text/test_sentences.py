import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fffner import Entity, InputError, Record
from fffner.text.sentences import prediction_sentences, training_sentences
from fffner.text.words import split_words, words_of


def words(text):
    return [text[start:end] for start, end in split_words(text)]


def one_piece(_):
    return 1


def test_words():
    assert words("Tom's U.S. café pays 3,50 [MASK].") == [
        "Tom",
        "'s",
        "U.S.",
        "café",
        "pays",
        "3,50",
        "[",
        "MASK",
        "]",
        ".",
    ]
    assert words("买Q7耳机。カナです") == ["买", "Q7", "耳", "机", "。", "カ", "ナ", "で", "す"]
    assert words("e\u0301te\u0301 👩\u200d🔧!") == ["e\u0301te\u0301", "👩\u200d🔧", "!"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text())
def test_words_hold_every_visible_character_once(text):
    assert "".join("".join(words(text)).split()) == "".join(text.split())


def test_chinese_tokens_give_the_words_of_raw_text():
    tokens = Record("雾桐市 的 Q7", words=((0, 3), (4, 5), (6, 8)))
    assert [tokens.text[start:end] for start, end in words_of(tokens)] == words("雾桐市的Q7")


def test_an_entity_inside_a_word_splits_it_in_training_only():
    record = Record("Oslobound", (Entity(0, 4, "LOC", "Oslo"),))
    assert [s.words for s in training_sentences(record, one_piece, 9)] == [("Oslo", "bound")]
    assert [s.words for s in prediction_sentences(record, one_piece, 9)] == [("Oslobound",)]


def test_sentence_breaks():
    text = 'Dr. Ida Berg left St. Louis. "Why?" She knew.\n\nnew part\nwraps here 你好。」再见'
    found = [text[s.ranges[0][0] : s.ranges[-1][1]] for s in prediction_sentences(Record(text), one_piece, 99)]
    assert found == ["Dr. Ida Berg left St. Louis.", '"Why?"', "She knew.", "new part\nwraps here 你好。」", "再见"]


@pytest.mark.parametrize(("length", "limit"), [(1, 6), (7, 6), (100, 12), (101, 30)])
def test_every_short_span_belongs_to_exactly_one_window(length, limit):
    windows = list(prediction_sentences(Record("a " * length), one_piece, limit))
    spans = [
        (window.ranges[start][0] // 2, end - start)
        for window in windows
        for start in range(len(window.words))
        for end in range(start + 1, min(start + limit // 3, len(window.words)) + 1)
        if window.owns(start, end)
    ]
    assert max(len(window.words) for window in windows) <= limit
    assert sorted(spans) == [(a, n) for a in range(length) for n in range(1, limit // 3 + 1) if a + n <= length]


def test_training_windows_lose_no_word_and_part_no_entity():
    text = "Ida Berg. Voss went on " * 20
    record = Record(text, tuple(Entity(at, at + 14, "PER", "Ida Berg. Voss") for at in range(0, len(text), 23)))
    sentences = list(training_sentences(record, one_piece, 7))
    assert [word for s in sentences for word in s.words] == words(text)
    assert [s.words[a:b] for s in sentences for a, b, _ in s.entities] == [("Ida", "Berg", ".", "Voss")] * 20


def test_an_entity_longer_than_a_window_is_refused_with_its_place():
    record = Record("a b c d", (Entity(0, 7, "X", "a b c d"),), source="f.jsonl", place="line 3")
    with pytest.raises(InputError, match=r"f\.jsonl, line 3: the entity that starts with 'a' is longer"):
        list(training_sentences(record, one_piece, 3))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("U.S.A. A.B.C.x", ["U.S.A.", "A", ".", "B", ".", "C", ".", "x"]),
        ("xA.B.C. U.S..", ["xA", ".", "B.C.", "U.S.", "."]),
        ("1.2.3. 4,,5 a:1 10:30pm", ["1.2.3", ".", "4", ",", ",", "5", "a", ":", "1", "10:30pm"]),
        ("🇳🇴🇸🇪\ufe0f🇩🇰🇫", ["🇳🇴", "🇸🇪\ufe0f", "🇩🇰", "🇫"]),
    ],
)
def test_runs_of_initials_digits_and_flags(text, expected):
    assert words(text) == expected
