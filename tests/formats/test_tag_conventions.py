"""How files spell their tags, where they put them, what they add to tokens, and the warnings for all else."""

import pytest

WORDS = ["Ada", "Byrne", "Cy", "saw", "text", "Oslo"]
FOUND = [["Ada Byrne/PER", "Cy/PER", "Oslo/OLD_TOWN-X"]]
SPELLINGS = [
    "B_PER I_PER B_PER O O B_OLD_TOWN-X",
    "b-PER i-PER b-PER o o b-OLD_TOWN-X",
    "b_PER e_PER s_PER - - s_OLD_TOWN-X",
    "PER-B PER-I PER-B 0 0 OLD_TOWN-X-B",
    "PER_b PER_l PER_u O O OLD_TOWN-X_u",
    "B-PER I-PER B-PER 0 O B-OLD_TOWN-X",
]


def columns(*parts, separator=" "):
    return "".join(separator.join(row) + "\n" for row in zip(*(part.split() for part in parts), strict=True))


@pytest.mark.parametrize("tags", SPELLINGS)
def test_every_format_reads_every_spelling(inbox, tags):
    words = " ".join(WORDS)
    inbox.put("a.ner", tags)
    files = {
        "a.txt": columns(words, tags),
        "a.tsv": columns(words, tags, separator="\t"),
        "b.txt": "word tag\n" + columns(words, tags),
        "a.csv": "word,tag\n" + columns(words, tags, separator=","),
        "b.csv": columns(words, tags, separator=";"),
        "c.csv": f"sentence,tags\n{words},{tags}\n",
        "a.jsonl": [{"tokens": WORDS, "tags": tags.split()}],
        "a.iob": columns(words, tags, separator="|").replace("\n", " "),
        "a.words": words,
    }
    for name, content in files.items():
        assert (inbox.entities(name, content), inbox.said) == (FOUND, ""), name


def test_names_of_integer_tags_may_have_any_spelling(inbox):
    assert inbox.entities("a.conll", "Ada 1\nByrne 2\nsang 0\n", tag_names=("o", "B_PER", "I_PER")) == [
        ["Ada Byrne/PER"]
    ]


def test_a_spelling_that_first_shows_after_the_sample(inbox):
    assert inbox.entities("a.conll", "so O\n" * 3000 + "\nAda B_PER\nByrne I_PER\n")[1] == ["Ada Byrne/PER"]


@pytest.mark.parametrize("types", ["SIZE_S SIZE_M SIZE_L", "E-MAIL NAME PHONE", "B_CELL T_CELL GENE", "S M L"])
def test_bare_types_that_resemble_tags_stay_as_written(inbox, types):
    (record,) = inbox.records("a.conll", columns("a b c d", types + " O"))
    assert [entity.label for entity in record.entities] == types.split()


def test_classes_of_unspaced_texts_are_not_tags(inbox):
    for content in ("text,label\n白沙湾很美,B\n今天下雨,M\n", [{"text": "白沙湾很美", "label": "Plan_B"}]):
        first = inbox.records("a.csv", content, annotated=False)[0]
        assert (first.text, first.words, list(first.meta)) == ("白沙湾很美", None, ["label"])


def test_bare_types_with_zero_for_o(inbox):
    assert inbox.entities("a.txt", columns("Ada Byrne saw 2 owls", "PER PER 0 0 0")) == [["Ada Byrne/PER"]]


@pytest.mark.parametrize("tags", ["B I B O", "b e s o"])
def test_positions_alone_mark_one_type(inbox, tags):
    assert inbox.entities("a.txt", columns("red kite owl flew", tags)) == [["red kite/ENTITY", "owl/ENTITY"]]
    assert "ENTITY" in inbox.said


TOKENS, OUTER, INNER = "Oslo Rowing Club won Riga", "B-ORG I-ORG I-ORG O B-LOC", "B-LOC O O O O"
POS, CHUNKS, NUMBERS = "NNP NNP NNP VBD NNP", "B-NP I-NP I-NP B-VP B-NP", "1 2 3 4 5"


@pytest.mark.parametrize("separator", " \t,")
@pytest.mark.parametrize(
    "parts",
    [
        (TOKENS, OUTER, POS),
        (TOKENS, POS, OUTER, CHUNKS),
        (TOKENS, CHUNKS, OUTER, POS),
        (NUMBERS, TOKENS, POS, OUTER, "0 1 1 0 4"),
        (TOKENS, OUTER, "O O O O O"),
    ],
)
def test_the_tag_column_may_stand_anywhere(inbox, parts, separator):
    assert inbox.entities("a.txt", columns(*parts, separator=separator)) == [["Oslo Rowing Club/ORG", "Riga/LOC"]]


@pytest.mark.parametrize(
    "content",
    [
        columns(TOKENS, OUTER, INNER),
        columns("7 7 7 7 7", NUMBERS, TOKENS, OUTER, INNER, CHUNKS, separator="\t"),
        "word,tag,nested tag\n" + columns(TOKENS, OUTER, INNER, separator=","),
    ],
)
def test_a_later_column_holds_nested_entities(inbox, content):
    assert inbox.entities("a.txt", content) == [["Oslo/LOC", "Oslo Rowing Club/ORG", "Riga/LOC"]]


def test_a_nested_entity_as_long_as_the_outer_one_is_counted(inbox):
    assert inbox.entities("a.txt", columns(TOKENS, OUTER, "B-LOC O O O B-CITY"))[0][-1] == "Riga/LOC"
    assert "same words as the one around them: 1" in inbox.said


def test_of_rival_columns_one_is_read_and_named(inbox):
    content = columns(TOKENS, OUTER, "B-CLUB I-CLUB I-CLUB O B-CITY")
    assert inbox.entities("a.txt", content) == [["Oslo Rowing Club/CLUB", "Riga/CITY"]]
    assert "Only column 3" in inbox.said


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        ("zh-yue:at zh-yue:9:15 zh-yue::", "at 9:15 :"),
        ("白0 沙1 70", "白 沙 7"),
        ("de:um 9:15 de:los", "de:um 9:15 de:los"),
        ("10 20 30", "10 20 30"),
        ("A4 B5 C3", "A4 B5 C3"),
    ],
)
def test_marks_go_only_if_every_token_has_one(inbox, tokens, text):
    (record,) = inbox.records("a.txt", columns(tokens, "O B-X I-X"))
    assert (record.text, record.entities[0].text) == (text, text.partition(" ")[2])
    assert ("removed" in inbox.said) == (tokens != text)


def test_the_last_token_of_a_long_file_can_keep_the_marks(inbox):
    assert inbox.records("a.txt", ("fr:le O\n" * 99 + "\n") * 100 + "fin O\n")[0].text.startswith("fr:le fr:le")


@pytest.mark.parametrize(
    ("tags", "sign"),
    [
        ("B.PER I.PER O B.LOC", "positions"),
        ("beginPER insidePER O O", "positions"),
        ("Per:B Per:I O O", "positions"),
        ("B-NP I-NP B-VP B-NP", "syntactic chunks"),
        ("PROPN PROPN VERB NOUN", "parts of speech"),
        ("B-cell I-cell O B-NUM", None),
        ("BRAND ISSUE O B_CELL", None),
    ],
)
def test_types_that_are_no_entities_get_a_warning(inbox, tags, sign):
    inbox.records("a.conll", columns("Ada Byrne saw owls", tags))
    assert f"look like {sign}" in inbox.said if sign else "look like" not in inbox.said


def test_spans_that_mostly_cut_words_get_a_warning(inbox):
    inbox.records("a.jsonl", [{"text": "Ada saw Oslo", "label": [[0, 2, "PER"], [8, 11, "LOC"]]}])
    assert "a.jsonl: 2 of 2 spans cut words, such as 'Ad' at line 1" in inbox.said
    inbox.records("a.jsonl", [{"text": "서연은 대전에 40kg", "label": [[0, 2, "PER"], [4, 6, "LOC"], [8, 10, "N"]]}])
    assert not inbox.said
