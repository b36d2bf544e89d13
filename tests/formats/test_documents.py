"""Records of one document have one id, whatever marks the document in the file."""

import pytest

from fffner.datasets.local import FolderLayout, read_layout, read_local
from fffner.text.identity import document_id

WEBANNO = "#FORMAT=WebAnno TSV 3.3\n#T_SP=webanno.custom.Name|value\n\n"
# For each format: its header, a sentence of one word, and the line that starts a document.
FORMATS = {
    "a.conll": ("", "{} B-PER\nsang O\n\n", "-DOCSTART- -X- -X- O\n\n"),
    "a.iob2": ("", "1\t{}\tB-PER\n2\tsang\tO\n\n", "# newdoc\n"),
    "a.conllu": ("", "1\t{}" + "\t_" * 7 + "\tname=B-PER\n\n", "# newdoc\n"),
    "a.iob": ("", "{}|B-PER sang|O\n", "-DOCSTART-|O\n"),
    "a.csv": ("token,tag\n", "{},B-PER\nsang,O\n,\n", "-DOCSTART-,O\n"),
}


def content(name, words):
    """A bar among the words starts a document."""
    header, sentence, start = FORMATS[name]
    return header + "".join(start if word == "|" else sentence.format(word) for word in words.split())


def documents(records):
    """Each record's document, numbered from 0."""
    ids = list(map(document_id, records))
    return [found and list(dict.fromkeys(ids)).index(found) for found in ids]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("| Ada Tom | Ada Ida | Bo", [0, 0, 1, 1, 2]),
        ("Ada Tom | Ida Bo |", [0, 0, 1, 1]),
        ("| Ada | Tom | Ida", [0, 1, 2]),
        ("| | Ada Tom Ida |", [None] * 3),
        ("Ada Tom", [None] * 2),
    ],
)
def test_marks_between_documents(inbox, name, words, expected):
    assert documents(inbox.records(name, content(name, words))) == expected


def test_an_id_differs_between_files_and_outlasts_moving_relabelling_and_appending(inbox):
    inbox.put("all/may/a.conll", may := content("a.conll", "| Ada Tom | Ida"))
    inbox.put("all/june/a.conll", content("a.conll", "| Ada Bo | Eva"))
    assert documents(records := inbox.records("all")) == [0, 0, 1, 2, 2, 3]
    moved = inbox.records("b.conll", may.replace("PER", "LOC") + content("a.conll", "| Al"))
    assert [record.meta for record in moved[:3]] == [record.meta for record in records[3:]]


def test_whole_corpora_behind_one_mark_each_are_not_documents(inbox):
    corpus = "| " + " ".join(f"N{number}" for number in range(5001))
    records = inbox.records("a.conll", content("a.conll", f"{corpus} | Ada Tom"))
    assert documents(records) == [None] * 5001 + [1, 1]


@pytest.mark.parametrize("name", ["a.iob2", "a.conllu"])
@pytest.mark.parametrize("comment", ["# newdoc id = ", "# doc_id = "])
def test_a_comment_names_the_document(inbox, name, comment):
    named = f"{comment}n1\n{content(name, 'Ada Tom')}{comment}n2\n{content(name, 'Ida')}"
    assert list(map(document_id, inbox.records(name, named))) == ["n1", "n1", "n2"]


@pytest.mark.parametrize("column", ["doc_id", "Document", "Doc No."])
def test_a_token_table_may_name_a_document_only_in_its_first_row(inbox, column):
    rows = f"{column},sentence,token,tag\nd1,1,Ada,B-PER\n,2,Tom,B-PER\nd2,3,Ida,B-PER\n,4,Bo,B-PER\n"
    assert list(map(document_id, inbox.records("a.csv", rows))) == ["d1", "d1", "d2", "d2"]


def test_a_webanno_or_brat_file_is_a_document(inbox):
    for folder, names in {"a": ("Ada", "Tom"), "b": ("Ada", "Ida")}.items():
        inbox.put(f"{folder}/admin.tsv", WEBANNO + "".join(f"#Text={n}\n1-1\t0-3\t{n}\tPER\n\n" for n in names))
        inbox.put(f"{folder}/note.txt", " met ".join(names))
        inbox.put(f"{folder}/note.ann", "T1\tPER 0 3\tAda\n")
    assert documents(inbox.records("")) == [0, 0, 1, 2, 2, 3]


def test_a_spacy_doc_names_its_document_in_its_user_data(inbox):
    spacy = pytest.importorskip("spacy")
    data = [{"doc_id": 7, "other": 1}, {("._.", "doc_id", None, None): 7}, {}]
    docs = [spacy.tokens.Doc(spacy.vocab.Vocab(), ["Ada"], ents=["B-PER"], user_data=values) for values in data]
    records = inbox.records("a.spacy", spacy.tokens.DocBin(docs=docs, store_user_data=True).to_bytes())
    assert list(map(document_id, records)) == ["7", "7", None]


def test_only_a_users_own_data_set_has_documents(inbox):
    path = inbox.put("train.conll", content("a.conll", "| Ada Tom | Ida"))
    assert documents(read_local(inbox.folder).train) == [0, 0, 1]
    assert not any(record.meta for record in read_layout(FolderLayout({"train": [path]})).train)
