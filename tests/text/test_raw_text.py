"""Raw text gives a model the words that clean tokens would, at the offsets of the original."""

import json
import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from text.marking import marked, obstacles, sentences

import fffner
from fffner import Entity, Record
from fffner.text.learning import learn_splitting
from fffner.text.sentences import LINE_BREAK, Sentence, Span, Splitting, training_sentences

SHARED = Path(__file__).parents[3] / "shared"
USUAL = learn_splitting([marked("We met {Ida Berg} today.")])


def words(text, splitting=USUAL):
    return " ".join(word for sentence in sentences(text, splitting) for word in sentence.words)


def tokens(text):
    """A record of the tokens between the spaces. Each token in braces is an entity."""
    parts = text.split()
    spans = tuple(Span(at, at + 1, "X") for at, part in enumerate(parts) if part[0] == "{")
    return Sentence(tuple(part.strip("{}") for part in parts), (), spans).to_record()


@pytest.mark.parametrize(
    "name",
    ["Eva-Britt", "Wells-next-the-Sea", "al-Rashid", "Min-jun", "KX-40", "O'Dell", "d'Arvor", "N'Dour", "Lana'i"],
)
def test_a_name_with_a_hyphen_or_an_apostrophe_is_one_word(name):
    assert words(f"we saw {name}'s car") == f"we saw {name} 's car"


@pytest.mark.parametrize(
    "text",
    [
        "a {Leith}-based firm",
        "the {U.S.}-led and {Oslo}-financed plan",
        "an anti-{Norway} rally",
        "{Tom}'s and {TOM}'S and the {Bergs}' car",
        "dans l'{Europe} et dell'{Italia}",
        "from {10}-{12} people",
        "he said '{Oslo}' twice",
        "'{서울}'에 왔다",
    ],
)
def test_an_entity_can_still_end_at_a_hyphen_or_a_clitic(text):
    assert obstacles(text, USUAL) == []


@pytest.mark.parametrize(
    ("taught", "new"),
    [
        (marked("The {Oslo}-{Bergen} train"), "a {Leith}-{Derby} bus"),
        (marked("some {nut}-flour cake"), "a {rye}-bread roll"),
        (marked("Dün {Bursa}'da kaldı"), "Yarın {İzmir}'e gider"),
        (marked("{Ida} dit qu'il aime l'eau"), "Il vient d'{Espagne}. L'{Italie} attend."),
        (tokens("the {Oslo} - {Bergen} train"), "a {Leith}-{Derby} bus"),
        (tokens("Dün {Bursa} 'da kaldı"), "Yarın {İzmir}'e gider"),
    ],
)
def test_annotations_teach_where_words_part_and_full_names_stay_whole(taught, new):
    splitting = learn_splitting([taught])
    assert (set(obstacles(new, USUAL)), obstacles(new, splitting)) == ({"word"}, [])
    assert words("Eva-Britt Voss met Jean d'Arvor", splitting) == "Eva-Britt Voss met Jean d'Arvor"


def test_raw_text_keeps_the_hyphens_that_the_training_tokens_keep():
    taught, text = [tokens("a part-time job"), tokens("GOLF - {OSLO} WINS")], "Leith-based Rolls-Voss won 6-4"
    assert words(text, learn_splitting(taught)) == "Leith - based Rolls-Voss won 6-4"
    assert words(text, learn_splitting([*taught, tokens("an {Oslo-born} cook")])) == text


def test_training_reads_the_words_that_prediction_reads():
    record = marked("\ufeffDr {Soﬁa O’Dell}² of {Den-\nmark}, {Ｖｏｓｓ-\nHale}\tB")
    [trained], [predicted] = training_sentences(record, len, 99, USUAL), sentences(record.text, USUAL)
    assert (trained.words, trained.ranges) == (predicted.words, predicted.ranges)
    assert [trained.words[a:b] for a, b, _ in trained.entities] == [("Sofia", "O'Dell"), ("Denmark",), ("Voss-Hale",)]


def test_tokens_and_stored_splittings_are_not_normalised():
    [sentence] = training_sentences(tokens("Soﬁa Voss²"), len, 99, USUAL)
    assert sentence.words == ("Soﬁa", "Voss²")
    stored = Splitting.model_validate({"sentence_rules": 2, "line_breaks": "unwrapped"})
    assert words("Soﬁa\tVoss-Hale² Den-\nmark", stored) == "Soﬁa Voss - Hale² Den - ; mark"


def test_footnote_marks_stay_if_they_are_entities():
    assert obstacles("as Voss{³} says", learn_splitting([marked("see Berg{²} on this")])) == []


def test_a_page_of_wrapped_and_hyphenated_lines_reads_as_its_paragraph():
    prose = "The lorry was held in Denmark for a day, and so the driver rang Eva-Britt Voss to ask what to do. " * 4
    for width in range(30, 80):
        page = textwrap.fill(prose.replace("Denmark", "Den-mark"), width).replace("Den-mark", "Denmark")
        assert words(page.replace("\n", "\n\f", 1)) == words(prose)
    assert words("They met in New\nYork last week.") == "They met in New York last week ."


def test_no_entity_runs_across_cells_unless_the_annotations_do():
    first, second = sentences("Ida Berg\t\tOslo\nTom Voss\tLeith", USUAL)
    assert (first.words, second.words[0]) == (("Ida", "Berg", LINE_BREAK, "Oslo"), "Tom")
    assert [first.owns(*span) for span in [(0, 2), (0, 3), (0, 4), (3, 4)]] == [True, False, False, True]
    cells, rows = "{Ida\tBerg}\tOslo", "To:\t{4 Quay Road\nLeith}"
    assert obstacles(cells, USUAL) + obstacles(rows, USUAL) == ["line", "sentence"]
    assert obstacles(cells, learn_splitting([marked("{Tom\tVoss}\tLeith")])) == []
    by_rows = learn_splitting([marked("At:\t{9 Mill Lane\nDerby}")])
    assert (obstacles(rows, by_rows), obstacles(cells, by_rows)) == ([], ["line"])


def test_an_indented_paragraph_is_no_table():
    assert obstacles("1.\tThe goods are to be sent by the seller to {Ida\n\tBerg} within a week.", USUAL) == []


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text("aB1.'- \n\t\r\f\xad\u200b²ﬁﻻ\u0301\u2029", max_size=30), st.data())
def test_words_never_overlap_whatever_is_learned(text, data):
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, len(text)))
    splitting = learn_splitting([Record(text, (Entity(start, end, "X", text[start:end]),) * (start < end))])
    ranges = sorted({word for sentence in sentences(text, splitting) for word in sentence.ranges})
    edges = [edge for word in ranges for edge in word]
    assert edges == sorted(edges)
    assert sum(text[a:b].count("B") for a, b in ranges) == text.count("B")


@pytest.fixture(scope="module")
def conll_probe():
    if not (SHARED / "field-inputs").exists():
        pytest.skip("../shared, with CoNLL and the cases, is absent")
    return fffner.train(SHARED / "datasets" / "conll2003" / "few_shot_20_0.words", method="probe")


@pytest.mark.slow
def test_a_probe_passes_the_shared_cases(conll_probe):
    cases = list(map(json.loads, (SHARED / "field-inputs" / "prediction.jsonl").read_text("utf-8").splitlines()))
    found = {case["text"]: [[e.text, e.label] for e in conll_probe.predict(case["text"]).entities] for case in cases}
    assert found == {case["text"]: case["entities"] for case in cases}


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "{Eva-Britt Sandvold} said the mine would close.",
        "The ferry left {Wells-next-the-Sea} at noon.",
        "Police questioned {Sean O’Dorran} on Friday.",
        "{Peter Aldous}\t{Karen Whitlow}\n{Simon Reddick}\t{Madrid}",
        "Name\tCity\n{Helen Marsden}\t{Lisbon}\n{Paul Denning}\t{Vienna}",
        "{Clifford Grifﬁn}¹ and {Ａｎｎａ Ｗｅｌｌｅｒ}²,³ wrote the report.",
        "The talks in \u202a{Den-\nmark}\u202c were led by {Martin Voss-\nHale} last week.",
        "The award went to {Mar\xadgaret\xa0Ellis} of {New\nZealand} last year.",
    ],
)
def test_a_probe_finds_names_however_they_are_typeset(conll_probe, text):
    gold = marked(text)
    assert [e.text for e in conll_probe.predict(gold.text).entities] == [e.text for e in gold.entities]
