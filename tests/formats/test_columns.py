"""CoNLL columns, `.words` with `.ner`, and brat."""

import pytest

TWO = [["Ada Byrne/PER"], ["Oslo/LOC"]]


@pytest.mark.parametrize("name", ["a.conll", "a.txt", "a.tsv", "a.ner", "a"])
@pytest.mark.parametrize(
    "content",
    [
        "Ada B-PER\nByrne I-PER\nsang O\n\nOslo B-LOC\nslept O\n",
        "\ufeffAda\tB-PER\r\nByrne\tI-PER\r\nsang\tO\r\n\t\r\n\r\nOslo\tB-LOC",
        "  Ada   B-PER \nByrne\tI-PER\nsang O\n\nOslo \t B-LOC\n",
        "B-PER\tAda\nI-PER\tByrne\nO\ttext\n\nB-LOC\tOslo\n",
        "Ada PER\nByrne PER\nsang O\n\nOslo LOC\n",
        "word tag\nAda B-PER\nByrne I-PER\n\nOslo B-LOC\n",
        "-DOCSTART- -X- O\nAda N B-NP B-PER\nByrne N I-NP I-PER\n-DOCSTART- -X- O\n# id = 2\nOslo N B-NP B-LOC\n",
        "Ada N\tB-PER\nByrne N\tI-PER\n\nOslo N\tB-LOC\n",
        "# text = Ada Byrne.\n1\tAda\tB-PER\t-\tx\n2\tByrne\tI-PER\t-\tx\n3\t.\tO\t-\t-\n\n1\tOslo\tB-LOC\t-\tx\n",
        "7\tAda\tB-PER\n7\tByrne\tI-PER\n7\tsang\tO\n8\tOslo\tB-LOC\n",
    ],
)
def test_layouts(inbox, name, content):
    assert inbox.entities(name, content) == TWO


def test_records_know_their_first_line(inbox):
    records = inbox.records("a.conll", "# note\nAda B-PER\nsang O\n\n\nOslo B-LOC\n")
    assert [(record.place, record.text) for record in records] == [("line 2", "Ada sang"), ("line 6", "Oslo")]


def test_odd_tokens_are_tokens(inbox):
    content = '# checked\n#fun O\n# O\n" O\n  O\n\x85 O\n\u2028 O\n10\xa0km B-LEN\n'
    (record,) = inbox.records("a.conll", content)
    assert record.text == '#fun # "  \x85 \u2028 10\xa0km'
    assert record.entities[0].text == "10\xa0km"


@pytest.mark.parametrize("content", ["chief -X- _ B-Job Name\ncook -X- _ I-Job Name\n", "chief cook\tB-Job Name\n"])
def test_spaces_inside_a_tag(inbox, content):
    assert inbox.entities("a.conll", content + "ran\tO\nby\tO\n" * ("\t" in content)) == [["chief cook/Job Name"]]


def test_unspaced_scripts_use_the_text_line(inbox):
    rows = "1\t我\tO\t-\t-\n2\t住在\tO\t-\t-\n3\t白\tB-LOC\t-\t-\n4\t沙湾\tI-LOC\t-\t-\n"
    aligned, other = inbox.records("a.iob2", f"# text = 我住在白沙湾\n{rows}\n# text = 别的句子\n{rows}")
    assert (aligned.text, aligned.words, aligned.entities[0].text) == ("我住在白沙湾", None, "白沙湾")
    assert other.text == "我 住在 白 沙湾"
    assert "line 8" in inbox.said


def test_integer_tags_need_names(inbox):
    content = "Ada 1\nsang 0\n"
    assert "line 1" in inbox.error("a.txt", content)
    assert "--tag-names" in inbox.error("a.txt", content)
    assert inbox.entities("a.txt", content, tag_names=("O", "B-PER")) == [["Ada/PER"]]
    assert "no name" in inbox.error("a.txt", content, tag_names=("O",))


@pytest.mark.parametrize("line", ["Byrne", "Byrne B-null", "Byrne I-", "Byrne x I-PER", "Byrne -X- _"])
def test_a_broken_line_is_named(inbox, line):
    assert "a.conll, line 3" in inbox.error("a.conll", f"Hi O\nAda B-PER\n{line}\nsang O\n")


def test_a_bare_tag_among_prefixed_ones_gets_a_warning(inbox):
    inbox.records("a.conll", "Ada B-PER\nsang O\nNew York\n")
    assert "line 3: 'York' has no prefix" in inbox.said


@pytest.mark.parametrize(
    "content",
    [
        "Ada B-PER\rByrne I-PER\r\rOslo B-LOC\r",
        "Ada\tB-PER\rByrne\tI-PER\r\rOslo\tB-LOC\r\n",
        "Round 2\rid;word;tag\r1;Ada;B-PER\r1;Byrne;I-PER\r2;Oslo;B-LOC",
        'text,start,end,label\r"So,\rAda Byrne",4,13,PER\rOslo,0,4,LOC\r',
    ],
)
def test_lines_may_end_in_a_carriage_return_alone(inbox, content):
    assert inbox.entities("a.tsv", content) == TWO


def test_words_and_ner(inbox):
    inbox.put("a.words", "Ada Byrne sang\r\n\r\nOslo slept")
    inbox.put("a.ner", "B-PER I-PER O\n\nB-LOC O\n\n")
    assert inbox.entities("a.words") == inbox.entities("a.ner") == inbox.entities(".") == TWO
    assert len(inbox.records("a.words", annotated=False)) == 3


@pytest.mark.parametrize(("tags", "line"), [("O O\nO O\n", 2), ("O O\n", 2), ("O O\nO\nO\n", 3)])
def test_words_and_ner_must_match(inbox, tags, line):
    inbox.put("a.ner", tags)
    assert f"a.ner, line {line}" in inbox.error("a.words", "Ada sang\nOslo\n")


def test_half_a_pair_names_the_missing_file(inbox):
    assert "a.ner is missing" in inbox.error("a.words", "Ada sang\n")
    assert inbox.records("a.words", annotated=False)[0].words == ((0, 3), (4, 8))
    assert "b.words is missing" in inbox.error("b.ner", "B-PER O\n")
    assert "c.txt is missing" in inbox.error("c.ann", "")


def test_brat(inbox):
    inbox.put("a.txt", "Ada\nByrne saw Oslo.")
    ann = "T2\tLOC 14 18\tOslo\nR1\tSaw Arg1:T1 Arg2:T2\n#1\tAnnotatorNotes T1\tsure\nT1\tPER 0 3;4 9\tAda Byrne\n"
    assert inbox.entities("a.ann", ann) == inbox.entities("a.txt") == [["Ada\nByrne/PER", "Oslo/LOC"]]
    assert inbox.entities("a.ann", "") == [[]]


@pytest.mark.parametrize("offsets", ["5 9", "4 8"])
def test_brat_with_crlf_counted_either_way(inbox, offsets):
    inbox.put("a.txt", "See\r\nOslo\r\n")
    assert inbox.entities("a.ann", f"T1\tLOC {offsets}\tOslo\n") == [["Oslo/LOC"]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("T2\tLOC 8 12\tRiga", "should hold 'Riga'"),
        ("T2\tPER 0 3;8 12\tAda Oslo", "words between"),
        ("T2\t8 12\tOslo", "no label"),
        ("T2\tLOC eight\tOslo", "expected a brat line"),
    ],
)
def test_broken_brat(inbox, line, cause):
    inbox.put("a.txt", "Ada saw Oslo.")
    message = inbox.error("a.ann", f"T1\tPER 0 3\tAda\n{line}\n")
    assert "a.ann, line 2" in message
    assert cause in message
