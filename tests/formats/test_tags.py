import pytest

from fffner.errors import InputError
from fffner.formats.parsing.tags import outermost, record_from_tokens, spans_from_tags, tags_from_spans


@pytest.mark.parametrize(
    "tags",
    [
        "B-X I-X I-X B-X O B-a-b",
        "I-X I-X I-X B-X O I-a-b",
        "B-X I-X E-X S-X O S-a-b",
        "B-X I-X L-X U-X O U-a-b",
        "B-X M-X E-X I-X O E-a-b",
    ],
)
def test_every_scheme_gives_the_same_spans(tags):
    assert spans_from_tags(tags.split()) == [(0, 3, "X"), (3, 4, "X"), (5, 6, "a-b")]


def test_a_run_of_a_bare_type_is_one_entity():
    assert spans_from_tags(["ORG", "ORG", "BAY", "O", "X-RAY"]) == [(0, 2, "ORG"), (2, 3, "BAY"), (4, 5, "X-RAY")]


def test_tags_from_spans_parts_neighbours():
    assert tags_from_spans([(0, 2, "X"), (2, 3, "X")], 4) == ["B-X", "I-X", "B-X", "O"]


def test_outermost_keeps_the_longer_of_nested_and_crossing_spans():
    spans = [(0, 2, "crossing"), (1, 5, "outer"), (2, 3, "inner"), (5, 6, "next")]
    assert outermost(spans) == [(1, 5, "outer"), (5, 6, "next")]


def test_blank_tokens_stay_in_the_text_but_are_not_words():
    record = record_from_tokens(["", "Ada", "\n", "sang"], ["O", "B-PER", "I-PER", "O"], source="a", place="line 1")
    assert (record.text, record.words) == (" Ada \n sang", ((1, 4), (7, 11)))
    assert [(entity.start, entity.text) for entity in record.entities] == [(1, "Ada")]


def test_unequal_counts_name_the_place():
    with pytest.raises(InputError, match="a, line 3: 2 tokens but 1 tags"):
        record_from_tokens(["x", "y"], ["O"], source="a", place="line 3")
