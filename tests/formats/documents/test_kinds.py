"""Which files are read as documents, alone, in a pipe and in a folder."""

import gzip
import io
import subprocess
import sys
from pathlib import Path

import pytest
from made_documents import docx, encrypted_pdf, lines, mail, paragraph, pdf, zipped

import fffner

DOCUMENTS = {
    "a.docx": (docx(paragraph("Zoë Berg")), "Zoë Berg"),
    "a.eml": (bytes(mail("Zoë Berg")), "Subject: News\n\nZoë Berg"),
    "a.html": ("<!DOCTYPE html>\n<p>Zoë <b>Berg".encode(), "Zoë Berg"),
    "a.pdf": (pdf(lines("Zoë Berg")), "Zoë Berg"),
}
OLD = b"\xd0\xcf\x11\xe0" + bytes(99)


@pytest.mark.parametrize("name", DOCUMENTS)
def test_under_any_name_in_gzip_and_in_a_pipe(text_of, monkeypatch, name):
    content, text = DOCUMENTS[name]
    for other in (name.upper(), "download", "report.doc"):
        assert text_of(other, content) == text
    assert text_of(f"{name}.gz", gzip.compress(content), lines=True) == text
    assert text_of("a.dat", content, format=name[2:]) == text
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert [record.text for record in fffner.read("-")] == [text]


def test_text_files_and_as_text_keep_the_source(text_of):
    for name in ("a.html", "a.eml"):
        content = DOCUMENTS[name][0]
        assert text_of(name, content, as_text=True) == text_of("a.txt", content) == content.decode()
    assert text_of("note", note := "From: Ida\nSubject: Lunch\n\nAt noon?\n") == note


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.doc", OLD, "Save it as .docx"),
        ("a.msg", OLD, "as .eml"),
        ("a.rtf", rb"{\rtf1 Ida}", "RTF"),
        ("a.doc", rb"{\rtf1 Ida}", "RTF"),
        ("a.odt", zipped({"content.xml": "Ida"}), "Save it as .docx"),
        ("a.pptx", zipped({"ppt/a.xml": "Ida"}), "as PDF"),
        ("a.jpg", b"\xff\xd8\xff\xe0", "OCRmyPDF"),
        ("scan", b"II*\0Ida Berg", "OCRmyPDF"),
        ("a.mbox", b"From a\n" + DOCUMENTS["a.eml"][0], "as .eml"),
    ],
    ids=range(9),
)
def test_other_kinds_are_named_with_advice(refusal, name, content, advice):
    assert advice in refusal(name, content)


def test_a_folder_is_read_to_its_end_and_then_names_what_was_not(inbox, caplog):
    for name, content in {"0.pdf": encrypted_pdf(), "1.doc": OLD, "logo.png": b"\x89PNG"}.items():
        inbox.put(name, content)
    for name, (content, _) in DOCUMENTS.items():
        inbox.put(name, content)
    found = {}
    with pytest.raises(fffner.InputError, match=r"(?s)2 files.*0\.pdf is encrypted.*1\.doc is a document"):
        for record in fffner.read(inbox.folder):
            found[Path(record.source).name] = record.text
    assert found == {name: text for name, (_, text) in DOCUMENTS.items()}
    assert "OCRmyPDF" in caplog.text and "logo.png" in caplog.text
    assert len(list(fffner.read(inbox.folder, skip_bad=True))) == 4 and "0.pdf is encrypted" in caplog.text


def test_documents_beside_annotations_are_passed_over(inbox):
    for name, (content, _) in (DOCUMENTS | {"b.doc": (OLD, ""), "b.pdf": (b"", "")}).items():
        inbox.put(name, content)
    inbox.put("c.conll", "Oslo B-LOC\n")
    assert inbox.entities(".") == [["Oslo/LOC"]] and len(inbox.notes.passed_over) == 6
    assert "holds no annotations" in inbox.error("a.pdf")


def test_reading_imports_nothing_heavy(inbox):
    for name, (content, _) in DOCUMENTS.items():
        inbox.put(name, content)
    code = "import sys, fffner; print(len(list(fffner.read(sys.argv[1]))), {'torch', 'pyarrow'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code, inbox.folder], capture_output=True, text=True)
    assert done.stdout == "4 set()\n", done.stderr
