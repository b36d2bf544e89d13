"""CSV, TSV and Parquet."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

ROWS = [
    ["1", "Zoë", "B-PER"],
    ["1", ";", "O"],
    ["1", ",", "O"],
    ["1", '"', "O"],
    ["2", "NA", "B-ORG"],
    ["2", "07", "O"],
]
FOUND = [["Zoë/PER"], ["NA/ORG"]]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize(
    ("top", "quoting"),
    [
        ([["sentence_id", "token", "tag"]], csv.QUOTE_MINIMAL),
        ([["Round 2", "", ""], [], ["Sentence #", " WORD", "NER Tag"]], csv.QUOTE_ALL),
    ],
)
def test_separators_encodings_and_headers(inbox, separator, encoding, top, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(top + ROWS)
    assert inbox.entities("a.txt", text.getvalue().encode(encoding)) == FOUND
    assert [record.text for record in inbox.records("a.txt", annotated=False)] == ['Zoë ; , "', "NA 07"]


@pytest.mark.parametrize(
    "content",
    [
        "token,tag\nZoë,B-PER\n,\nNA,B-ORG\n",
        "text,label\nZoë,B-PER\nran,O\n\nNA,B-ORG\n",
        "sep=;\nSentence;Word;Tag;NER\ns1;Zoë;NNP;B-PER\n;ran;VB;O\ns2;NA;NNP;B-ORG\n",
        ",id,word,label\n0,0,Zoë,B-PER\n1,0,ran,O\n2,0,by,O\n3,1,NA,B-ORG\n",
        "id,word,label\n1,Zoë,B-PER\n2,ran,O\n1,NA,B-ORG\n",
        "doc_id,sent_id,word,label\n1,1,Zoë,B-PER\n2,1,NA,B-ORG\n",
        'token\ttag\nZoë\tB-PER\n"\tO\n\nNA\tB-ORG\n"\tO\n',
        "Zoë,B-PER\nran,O\n\nNA,B-ORG\n",
        "1;Zoë;B-PER\n1;ran;O\n1;by;O\n2;NA;B-ORG\n",
        'text,label\nZoë ran,"[[0, 3, ""PER""]]"\nNA won,"[[0, 2, ""ORG""]]"\n',
        "tokens;ner_tags\n['Zoë', 'ran'];['B-PER', 'O']\n['NA', 'won'];['B-ORG', 'O']\n",
        "sentence,tags\nZoë ran,B-PER O\nNA won,B-ORG O\n",
    ],
)
def test_table_layouts(inbox, content):
    assert inbox.entities("a.csv", content) == FOUND


def test_an_empty_row_inside_a_sentence_gets_a_warning(inbox):
    assert len(inbox.records("a.csv", "sentence,token,tag\n1,a,O\n\n1,b,O\n")) == 2
    assert "line 4" in inbox.said


@pytest.mark.parametrize(
    ("row", "cause"), [("1,b,", "no tag"), ("1,,,O", "expected 3 cells"), ('1,",O', "quote"), ('1,",O\n1,",O', "quote")]
)
def test_a_broken_row_is_named(inbox, row, cause):
    message = inbox.error("a.csv", f"sentence,token,tag\n1,a,O\n{row}\n1,c,O\n")
    assert "a.csv, line 3" in message
    assert cause in message


def test_missing_columns_are_named(inbox):
    assert "no column of tags" in inbox.error("a.csv", "sentence_id,token\n1,a\n")
    assert "no header" in inbox.error("a.csv", "name,age\nAda,3\n", annotated=False)
    assert "no annotations" in inbox.error("a.csv", "id,text\n1,Ada sang\n")


def test_a_column_of_texts(inbox):
    records = inbox.records("a.csv", 'Export\r\nID;Text;Label\r\n1;"a;\r\nb";x\r\n2;;y\r\n3; [1];z', annotated=False)
    assert [(r.place, r.text) for r in records] == [("line 3", "a;\r\nb"), ("line 5", ""), ("line 6", " [1]")]
    assert "line 2" in inbox.error("a.csv", "text\nOne, two\n", annotated=False)


def parquet(columns, features=None):
    table = pa.table(columns)
    if features:
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    stream = io.BytesIO()
    pq.write_table(table, stream)
    return stream.getvalue()


TAGGED = {"tokens": [["Zoë", "ran"], ["NA"]], "pos_tags": [[1, 0], [1]], "ner_tags": [[1, 0], [2]]}
NAMES = {"_type": "ClassLabel", "names": ["O", "B-PER", "B-ORG"]}


@pytest.mark.parametrize("feature", [{"_type": "List", "feature": NAMES}, [NAMES]])
def test_parquet_label_names_come_from_the_metadata(inbox, feature):
    content = parquet(TAGGED, {"pos_tags": {"feature": {"names": ["V", "N"]}}, "ner_tags": feature})
    assert inbox.entities("a.data", content) == FOUND
    assert inbox.entities("a.data", tag_names=("O", "A", "B")) == [["Zoë/A"], ["NA/B"]]


def test_other_parquet_tables(inbox):
    assert "a.parquet, row 1" in inbox.error("a.parquet", parquet(TAGGED))
    rows = {"sentence_id": [0, 0, 1], "word": ["Zoë", "ran", "NA"], "label": [1, 0, 2]}
    assert inbox.entities("a.parquet", parquet(rows, {"label": NAMES})) == FOUND
    texts = inbox.records("a.parquet", parquet({"id": [1, 2], "text": ["Hi", "Ho"]}), annotated=False)
    assert [(record.place, record.text) for record in texts] == [("row 1", "Hi"), ("row 2", "Ho")]
    assert "Parquet" in inbox.error("a.parquet", parquet(TAGGED)[:-20])
    assert "Parquet" in inbox.error("a.parquet", "version 1\n")


@pytest.mark.parametrize(
    "content",
    [
        "tokens,tags\n ['Ada' 'left'] , ['B-PER' 'O'] \n",
        "tokens,tags\r\"['Ada'\n 'left']\",\"['B-PER'\n 'O']\"\r",
    ],
    ids=["spaces around a list", "CR line ends with LF in a cell"],
)
def test_lists_in_cells(inbox, content):
    assert inbox.entities("a.csv", content) == [["Ada/PER"]]


def test_a_list_with_curled_quotes_is_no_sentence(inbox):
    assert "line 2: the list under 'tokens' cannot be read" in inbox.error(
        "a.csv", "tokens,tags\n[’Ada’ ’left’],B-PER O"
    )


def test_the_rows_of_one_text_may_differ_in_their_kind_of_space(inbox):
    rows = "text,start,end,label\nAda left Oslo,0,3,PER\nAda\u00a0left Oslo,9,13,LOC\n"
    assert inbox.entities("a.csv", rows) == [["Ada/PER", "Oslo/LOC"]]


@pytest.mark.parametrize(
    ("name", "content", "meta"),
    [
        ("a.csv", "sentence,token,tag\n1,Ada,B-PER\n１,Lee,I-PER\n1,ran,O\n２,NA,B-ORG\n2,won,O\n", {"sentence": "1"}),
        ("a.csv", "line,token,tag\ns1,Ada,B-PER\ns１,Lee,I-PER\ns1,ran,O\ns２,NA,B-ORG\ns2,won,O\n", {"line": "s1"}),
        ("a.csv", "1,Ada,B-PER\n１,Lee,I-PER\n1,ran,O\n２,NA,B-ORG\n2,won,O\n", {}),
        ("a.conll", "1 Ada B-PER\n１ Lee I-PER\n1 ran O\n２ NA B-ORG\n2 won O\n", {}),
    ],
)
def test_a_sentence_id_in_full_width_digits_is_the_same_id(inbox, name, content, meta):
    assert inbox.entities(name, content) == [["Ada Lee/PER"], ["NA/ORG"]]
    assert inbox.records(name)[0].meta == meta


@pytest.mark.parametrize("annotated", [True, False])
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
@pytest.mark.parametrize(
    "columns",
    [
        {"sentence": ["1", "1", "2"], "tag": ["B-PER", "O", "B-ORG"]},
        {"sentence": ["s1", "s1", "s2"], "wrod": ["Zoë", "ran", "NA"], "tag": ["B-PER", "O", "B-ORG"]},
        {"Sentence #": ["Sentence: 1", "", "Sentence: 2"], "POS": ["NNP", "VB", "NNP"], "Tag": ["B-PER", "O", "O"]},
        {"sentence": ["1", "1", "2"], "label": ["1", "0", "2"]},
    ],
)
def test_sentence_ids_are_not_read_as_texts_when_the_token_column_is_missing(inbox, name, columns, annotated):
    rows, book = [list(columns), *zip(*columns.values(), strict=True)], Workbook()
    for row in rows:
        book.active.append(row)
    book.save(inbox.folder / "a.xlsx")
    inbox.put("a.csv", "\n".join(map(",".join, rows)))
    inbox.put("a.parquet", parquet(columns))
    message = inbox.error(name, annotated=annotated)
    assert "no column of tokens" in message
    assert f"'{rows[0][0]}' holds ids" in message


def test_a_sentence_column_of_short_texts_is_still_read(inbox):
    assert inbox.entities("a.csv", "sentence,tags\nR2D2,B-PER\nAda,B-PER\n") == [["R2D2/PER"], ["Ada/PER"]]
    assert len(inbox.records("a.csv", "sentence,label\n42,yes\n7,no\n", annotated=False)) == 2
    assert inbox.entities("a.csv", "sentence,wrod,tag\n1,Zoë,B-PER\n1,ran,O\n", text_column="wrod") == [["Zoë/PER"]]
