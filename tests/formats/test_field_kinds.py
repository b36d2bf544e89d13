"""Conventions that annotation files follow outside the well-known tools."""

import csv
import io
from unicodedata import normalize

import openpyxl
import pytest

from fffner.labellers.rule_files import read_rules

TEXT = "Ada Lund left Oslo."
FOUND = ["Ada Lund/PER", "Oslo/LOC"]
SPANS = [(0, 8, "PER", "Ada Lund"), (14, 18, "LOC", "Oslo")]
TOKENS = ["Ada", "Lund", "has", "now", "left", "Oslo", "."]


def columns(*cells, separator="\t"):
    return "".join(separator.join(row) + "\n" for row in zip(*cells, strict=True))


def table(*rows):
    csv.writer(out := io.StringIO()).writerows(rows)
    return out.getvalue()


def tags(outside, prefixes=True):
    return [tag if prefixes else tag.rpartition("-")[2] for tag in ("B-PER", "I-PER", *[outside] * 3, "B-LOC", outside)]


@pytest.mark.parametrize(
    "shape",
    [
        lambda s, e, t, w: {"start": s, "end": e, "tag_id": "t1", "tag_name": t, "value": w},
        lambda s, e, t, w: {"start": s, "end": e, "label": 3, "labelName": t},
        lambda s, e, t, w: {"start": s, "end": e, "tag": {"id": 3, "name": t}},
        lambda s, e, t, w: {"start": s, "end": e, "entity": w, "category": t},
        lambda s, e, t, w: {"start": s, "end": e, "entity": t, "value": w[:-1]},
        lambda s, e, t, w: {"start_position": s, "end_position": e, "entity_type": t, "entity_value": w},
        lambda s, e, t, w: {"BeginOffset": s, "EndOffset": e, "Type": t, "Text": w},
        lambda s, e, t, w: {"offset": s, "length": e - s, "category": t, "text": w},
        lambda s, e, t, w: {"span": [s, e], "type": t, "name": w},
        lambda s, e, t, w: {"span": [s, e], "type": t, "name": "a standard name"},
        lambda s, e, t, w: {"offsets": [[s, e]], "type": t},
        lambda s, e, t, w: {"position": {"start": s, "end": e}, "label": t},
        lambda s, e, t, w: {"pos": f"{s}:{e}", "label": t},
        lambda s, e, t, w: {"start": s, "end": e, "name": t, "text": w},
        lambda s, e, t, w: [[s, e], t],
        lambda s, e, t, w: [t, s, e],
        lambda s, e, t, w: [w, s, e, t],
        lambda s, e, t, w: [s, e, t, w],
        lambda s, e, t, w: [w, t],
        lambda s, e, t, w: {"entity": w, "type": t},
        lambda s, e, t, w: {"text": w, "label": t, "id": 4},
    ],
)
def test_shapes_of_a_span(inbox, shape):
    entities = [shape(*span) for span in SPANS]
    assert inbox.entities("a.jsonl", [{"text": TEXT, "entities": entities}]) == [FOUND]
    [record] = inbox.records("a.csv", table(["text", "annotations"], [TEXT, repr({"entities": tuple(entities)})]))
    assert len(record.entities) == 2 and not record.meta


@pytest.mark.parametrize(
    "fields",
    [
        {"entities": {"PER": ["Ada Lund"], "LOC": "Oslo", "ORG": []}},
        {"labels": {"PER": [[0, 8]], "LOC": [{"start": 14, "end": 18}]}},
        {"label": {"PER": {"Ada Lund": [[0, 7]]}, "LOC": {"Oslo": [[14, 17]]}}},
        {"output": {"entities": {"PER": ["Ada Lund"], "LOC": ["Oslo"]}}},
    ],
)
def test_entities_under_their_type(inbox, fields):
    assert inbox.entities("a.jsonl", [{"text": TEXT, **fields}]) == [FOUND]
    assert not inbox.records("a.jsonl")[0].meta


def test_other_objects_pass_through_prediction(inbox):
    fields = {"entities": {"hashtags": [], "urls": []}, "label": {"mood": "good"}}
    assert inbox.records("a.jsonl", [{"text": TEXT, **fields}], annotated=False)[0].meta == fields


@pytest.mark.parametrize(
    ("text", "mentions", "found"),
    [
        ("Li met Lin, and Li left.", {"P": ["Li", "Li"]}, ["Li/P", "Li/P"]),
        ("York Bank is in York", {"L": ["York"], "ORG": ["York Bank"]}, ["York Bank/ORG", "York/L"]),
        ("York Bank", {"L": ["York"], "ORG": ["York Bank"]}, ["York Bank/ORG", "York/L"]),
        ("Ada\nLund (C++)", {"P": ["Ada Lund"], "S": ["C++"]}, ["Ada\nLund/P", "C++/S"]),
        ("我在白沙住", {"L": ["白沙"]}, ["白沙/L"]),
        ("서울에 간다", {"L": ["서울"]}, ["서울/L"]),
        (normalize("NFD", "Zoé left"), {"P": ["Zoé"]}, [normalize("NFD", "Zoé/P")]),
    ],
)
def test_mentions_without_offsets(inbox, text, mentions, found):
    assert inbox.entities("a.jsonl", [{"text": text, "entities": mentions}]) == [found]


@pytest.mark.parametrize(
    ("entities", "says"),
    [
        ({"LOC": ["Osl"]}, "'Osl' is not in the text as whole words"),
        ({"LOC": ["Oslo"], "PER": ["Oslo"]}, "two types"),
        ([{"s": 14, "e": 18, "text": "Oslo", "label": "LOC"}], "expected whole numbers"),
        ([["Ada", "B-PER"], ["left", "O"]], "expected whole numbers"),
        ([[7, 14, 18, "LOC"]], "label is the number"),
        ([{"start": 14, "end": 18, "name": "Oslo"}], "no label"),
        ([{"span": [14, 17], "name": "Oslo", "type": "LOC"}], "should hold 'Oslo'"),
    ],
)
def test_what_is_not_guessed(inbox, entities, says):
    assert says in inbox.error("a.jsonl", [{"text": TEXT, "entities": entities}])


def test_a_table_with_a_mention_in_each_row(inbox):
    rows = [["sentence", "entity", "type"], [TEXT, "Ada Lund", "PER"], [TEXT, "Oslo", "LOC"], ["It rains.", "", ""]]
    assert inbox.entities("a.csv", table(*rows)) == [FOUND, []]


@pytest.mark.parametrize("prefixes", [True, False])
@pytest.mark.parametrize("outside", ["OTHER", "none", "_", "KEINS"])
def test_another_name_for_o(inbox, outside, prefixes):
    written = tags(outside, prefixes)
    for name, content in [
        ("a.txt", (columns(TOKENS, written) + "\n") * 2),
        ("a.csv", "word,tag\n" + (columns(TOKENS, written, separator=",") + "\n") * 2),
        ("a.jsonl", [{"tokens": TOKENS, "tags": written}] * 2),
    ]:
        assert inbox.entities(name, content) == [FOUND] * 2
        assert f"'{outside}' was read as O" in inbox.said


def test_types_that_are_not_o(inbox):
    assert inbox.entities("a.conll", "a OTHER\nb OTHER\nc O\n") == [["a b/OTHER"]]
    addresses = "12 NUMBER\nOld STREET\nMill STREET\nLane STREET\n\n" * 3
    assert inbox.entities("a.conll", addresses) == [["12/NUMBER", "Old Mill Lane/STREET"]] * 3


@pytest.mark.parametrize("prefixes", [True, False])
@pytest.mark.parametrize("separator", ["\t", " ", ","])
def test_a_header_in_unknown_words(inbox, separator, prefixes):
    header = separator.join(["Wort", "NE-GROB"]) + "\n"
    sentence = columns(TOKENS, tags("O", prefixes), separator=separator) + "\n"
    assert inbox.entities("a.txt", (header + sentence) * 2) == [FOUND] * 2


def test_an_unknown_header_above_numbered_rows_and_in_a_sheet(inbox):
    rows = [["Nr", "Wort", "Klasse"], *zip("1234567", TOKENS, tags("O"), strict=True)]
    assert inbox.entities("a.tsv", "".join("\t".join(row) + "\n" for row in rows)) == [FOUND]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(inbox.folder / "a.xlsx")
    assert inbox.entities("a.xlsx") == [FOUND]


@pytest.mark.parametrize(
    "content",
    [
        "# A corpus\nFORM\tNE\n" + columns(TOKENS, tags("O")),
        "#form\tne\n" + columns(TOKENS, tags("O")),
        "REMARK\tNE\tFORM\n" + columns("_" * 7, tags("O"), TOKENS),
        '"FORM"\t"NE"\n' + "".join(f'"{token}"\t"{tag}"\n' for token, tag in zip(TOKENS, tags("O"), strict=True)),
    ],
)
def test_an_unknown_header_as_people_save_it(inbox, content):
    assert inbox.entities("a.tsv", content) == [FOUND]


def test_a_first_token_is_no_header(inbox):
    assert inbox.entities("a.conll", columns(TOKENS, ["PER", *tags("O")[1:]])) == [FOUND]
    assert inbox.entities("a.conll", columns(TOKENS, tags("O", prefixes=False))) == [FOUND]


@pytest.mark.parametrize("header", ["", "token\tinner_tag\touter_tag\n", "token\tner1\tner2\n"])
def test_the_inner_entities_may_stand_first(inbox, header):
    content = header + columns(
        ["Ada", "runs", "Oslo", "Bank"], ["B-PER", "O", "B-LOC", "O"], ["O", "O", "B-ORG", "I-ORG"]
    )
    assert inbox.entities("a.tsv", content) == [["Ada/PER", "Oslo Bank/ORG", "Oslo/LOC"]]


TERMS = [
    ("Alfin", "DRUG"),
    ("Betol", "DRUG"),
    ("Gamex", "DRUG"),
    ("fen fever", "ILL"),
    ("bogpox", "ILL"),
    ("Delin", "DRUG"),
]


@pytest.mark.parametrize(
    ("name", "header"),
    [("a.csv", "word,tag"), ("a.csv", "term,type"), ("a.csv", "text,label"), ("a.csv", None), ("a.conll", None)],
)
def test_a_term_list_makes_rules_and_no_training_data(inbox, name, header):
    content = f"{header}\n" * bool(header) + table(*TERMS)
    assert "term list" in inbox.error(name, content if name == "a.csv" else content.replace(" ", "").replace(",", "\t"))
    if header:
        assert [(rule.text, rule.label) for rule in read_rules(inbox.folder / name)] == TERMS


PAIR = "('Ada Lund left Oslo.', {'entities': [(0, 8, 'PER'), (14, 18, 'LOC')]})"


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("a.py", f'"""Data."""\nimport os\nTYPES = ["PER"]\nDATA: list = [\n  {PAIR},  # one\n]\nos.mkdir("ran")\n'),
        ("a.py", f"def data():\n    return ({PAIR},)\n"),
        ("a.py", f"data = []\ndata.append({PAIR})\n"),
        ("a.py", f"data = {{'train': [{{'text': {TEXT!r}, 'spans': {[span[:3] for span in SPANS]}}}]}}"),
        ("a.txt", f"# data\nTRAIN_DATA = [{PAIR}]"),
        ("a.json", f"[{PAIR}]"),
        ("a.txt", f"{PAIR},\n"),
    ],
)
def test_python_literals(inbox, name, code, monkeypatch):
    monkeypatch.chdir(inbox.folder)
    assert inbox.entities(name, code) == [FOUND]
    assert not (inbox.folder / "ran").exists()


def test_python_that_is_no_data(inbox):
    assert "line 2: not valid Python" in inbox.error("a.py", f"\nDATA = [{PAIR}\n")
    assert "never run" in inbox.error("a.py", "DATA = load('x')\n")
    assert "not valid Python" in inbox.error("a.py", "DATA = " + "[" * 10_000)
    inbox.put("all/script.py", "print('a')\n")
    inbox.put("all/data.py", f"TRAIN = [{PAIR}]\nTEST = [{PAIR}]\n")
    assert inbox.entities("all") == [FOUND] * 2
    assert "script.py" in inbox.said and "lines 1, 2 were all read" in inbox.said


@pytest.mark.parametrize(
    "content",
    [
        '<ENAMEX TYPE="PER">Ada Lund</ENAMEX> left <ENAMEX STATUS="OPT" TYPE="LOC">Oslo</ENAMEX>.\n',
        "<DOC>\n<DOCNO> 7 </DOCNO>\n<TEXT>\n<s> <enamex type='PER'>Ada\nLund</enamex> left "
        "<enamex type=LOC>Oslo</enamex>. </s>\n</TEXT>\n</DOC>\n",
        '<b_enamex type="PER">Ada Lund<e_enamex> left <b_enamex type="LOC">Oslo<e_enamex>.\r\n',
        "<START:PER> Ada Lund <END> left <START:LOC> Oslo <END>.\n",
        "<PER>Ada Lund</PER> left <LOC>Oslo</LOC>.\n",
    ],
)
def test_inline_markup(inbox, content):
    assert inbox.entities("a.txt", content) == [FOUND]
    assert inbox.records("a.txt")[0].text.replace(" .", ".") == TEXT


def test_inline_markup_nests_and_leaves_other_signs(inbox):
    [record] = inbox.records("a.sgm", '<ENAMEX TYPE="O"><ENAMEX TYPE="L">Oslo</ENAMEX> &amp; Co</ENAMEX> < 3 <a@b.no>')
    assert record.text == "Oslo & Co < 3 <a@b.no>"
    assert [entity.text for entity in record.entities] == ["Oslo & Co", "Oslo"]


@pytest.mark.parametrize(
    "text", ["Write `<ENAMEX TYPE=A>a</ENAMEX>` or <ENAMEX TYPE=B>.", "Dear <NAME>you</NAME>, hi", PAIR]
)
def test_prose_with_markup_or_code_stays_text(inbox, text):
    assert inbox.records("a.txt", text, annotated=False)[0].text == text


def test_other_files_in_a_folder_are_not_taken_for_annotations(inbox):
    others = {
        "staff.tsv": "Ada\tnone\nBo\tnone\nCy\tchair\n" * 5,
        "zones.csv": "name,zone\n" + "Ada,E-North\nBo,B-South\n" * 5,
        "rules.csv": "term,type\n" + table(*TERMS),
        "items.xml": '<items>\n<entity type="PER" start="0">Ada</entity>\n</items>\n',
        "make.py": "pipes = [('ner', {'a': 1})]\nrows.append({'text': text, 'entities': [span]})\n",
    }
    for name, content in {**others, "data.py": f"DATA = [{PAIR}]"}.items():
        inbox.put(f"all/{name}", content)
    assert inbox.entities("all") == [FOUND]
    assert all(name in inbox.said for name in others)


def test_an_empty_column_of_tokens(inbox):
    assert "holds only '_'" in inbox.error("a.conll", columns("_" * 7, tags("O")))
    assert "the column of tokens is empty" in inbox.error("a.csv", "sentence_id,token,tag\n1,,B-PER\n1,,O\n2,,O\n")


@pytest.mark.parametrize("counted", ["NFC", "NFD"])
@pytest.mark.parametrize("stored", [True, False])
def test_offsets_into_decomposed_text(inbox, counted, stored):
    text, words = normalize(counted, "Zoé met René Öberg in Oslo"), [normalize(counted, w) for w in ("Zoé", "Oslo")]
    spans = [
        {"start": text.index(w), "end": text.index(w) + len(w), "label": "X", "text": w if stored else None}
        for w in words
    ]
    found = inbox.entities("a.jsonl", [{"text": normalize("NFD", text), "entities": spans}])
    assert found == [[normalize("NFD", "Zoé/X"), "Oslo/X"]]
    assert ("composed characters" in inbox.said) == (counted == "NFC")


def test_a_table_in_a_markdown_block(inbox):
    rows = table(["text", "start", "end", "label"], *[(TEXT, *span[:3]) for span in SPANS])
    assert inbox.entities("a.csv", f"Here it is:\n```csv\n{rows}```\nAsk if you need more.\n") == [FOUND]
    assert "closing Markdown fence: 1" in inbox.said
    assert inbox.entities("a.csv", f"{rows}```\n") == [FOUND]
