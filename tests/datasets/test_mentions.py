from dataclasses import replace

import pytest
import regex

from fffner.annotation.checking import check_annotations
from fffner.datasets.mentions import complete_first_mentions
from fffner.records import Entity, Record
from fffner.text.words import split_words


def marked(text, **fields):
    """A record whose entities stand in square brackets."""
    plain, entities = "", []
    for number, part in enumerate(regex.split(r"[][]", text)):
        entities += [Entity(len(plain), len(plain) + len(part), "NAME", part)] if number % 2 else []
        plain += part
    return Record(plain, tuple(entities), **fields)


def tokens(text, **fields):
    record = marked(text, **fields)
    return replace(record, words=tuple(split_words(record.text)))


NAMES = ["Tom", "Ida", "Eva"]
HURRIED = [marked(f"[{name}] left. We miss {name}.") for name in NAMES]
CAREFUL = [marked(f"[{name}] left. We miss [{name}].") for name in NAMES]


def test_later_mentions_get_the_label_of_the_first():
    completion = complete_first_mentions(HURRIED)
    assert completion.records == CAREFUL
    assert "in 3 documents" in completion.summary and "3 later mentions" in completion.summary
    assert not complete_first_mentions(completion.records).added


@pytest.mark.parametrize(
    "expected",
    [
        "[Sea fever] spreads. We treat {sea fever} and {Sea fever}.",
        "[Oslo] has [Oslo Port]. We like {Oslo Port}, {Oslo} and Osloites.",
        "[AS] is rare, as {AS} goes.",
        "We sued [Apple] over an apple, and {Apple} paid.",
        "[Ida Berg] left, and {Ida\nBerg} came.",
        "[东京]很大。我爱{东京}。",
    ],
)
def test_a_repeat_is_the_longest_name_in_whole_words(expected):
    given = marked(regex.sub("[{}]", "", expected))
    assert complete_first_mentions([*HURRIED, given]).records[-1] == marked(
        expected.replace("{", "[").replace("}", "]")
    )


@pytest.mark.parametrize(
    "records",
    [
        CAREFUL,
        HURRIED[:2],
        [*CAREFUL * 5, *HURRIED],
        [*CAREFUL, *HURRIED, marked("The design of it needs [design].")],
        [marked(f"[{name}] left.") for name in NAMES] + [marked(f"We miss {name}.") for name in NAMES],
        [tokens(f"[{name}] met {name}") for name in NAMES],
    ],
    ids=["careful", "too few", "a few lapses", "context decides", "other documents", "sentences of tokens"],
)
def test_other_annotations_stay_as_they_are(records):
    assert complete_first_mentions(records).records is records


def test_of_two_annotators_only_the_hurried_one_is_completed():
    careful = marked("[Ann] met [Bo]. [Ann] left Bo.")
    assert complete_first_mentions([careful, *HURRIED]).records == [careful, *CAREFUL]


def test_sentences_with_one_document_id_are_a_document():
    def sentences(later):
        return [tokens(form.format(name), meta={"doc_id": name}) for form in ("[{}] left", later) for name in NAMES]

    assert complete_first_mentions(sentences("We miss {}")).records == sentences("We miss [{}]")


def test_check_names_the_habit_once():
    [finding] = [finding for finding in check_annotations(HURRIED).findings if finding.kind == "first_mentions"]
    assert (finding.location.record, finding.location.start, finding.location.text) == (1, 18, "Tom")
    assert not any("first mention" in warning for warning in check_annotations(CAREFUL).warnings)
