import pytest
from made_documents import WORD, docx, paragraph, run, table, zipped

BOX = f"<w:txbxContent>{paragraph('In the box')}</w:txbxContent>"


@pytest.mark.parametrize("namespace", [WORD, "http://purl.oclc.org/ooxml/wordprocessingml/main"])
def test_every_part_is_read_once(text_of, namespace):
    box = f"<w:r><mc:Choice>{BOX}</mc:Choice><mc:Fallback>{BOX}</mc:Fallback></w:r>"
    body = (
        paragraph("I", "da ", box, "Berg")
        + paragraph()
        + f"<w:sdt><w:sdtContent>{paragraph('Oslo')}</w:sdtContent></w:sdt>"
    )
    parts = {kind: paragraph(kind) for kind in ("footer", "comments", "endnotes", "footnotes", "header")}
    text = text_of("a.docx", docx(body, namespace=namespace, **parts))
    assert text.split("\n\n") == [
        "header",
        "Ida Berg",
        "Oslo",
        "In the box",
        "footnotes",
        "endnotes",
        "comments",
        "footer",
    ]


def test_parts_that_nothing_refers_to_are_read(text_of):
    parts = {f"word/{name}.xml": f'<w:a xmlns:w="{WORD}">{paragraph(name)}</w:a>' for name in ("footer2", "document")}
    assert text_of("a.docx", zipped(parts)) == "document\n\nfooter2"


def test_tables(text_of):
    body = (
        paragraph("Staff")
        + table(["Ida", "", "Oslo"], ["", "Tom", ""], ["Eva", table(["Lima", "Peru"])])
        + paragraph("End")
    )
    assert text_of("a.docx", docx(body)) == "Staff\n\nIda\t\tOslo\n\tTom\nEva\tLima\tPeru\n\nEnd"


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (["Ban Ki", "<w:r><w:noBreakHyphen/></w:r>", "moon"], "Ban Ki-moon"),
        (["Portu", "<w:r><w:softHyphen/><w:lastRenderedPageBreak/></w:r>", "gal"], "Portugal"),
        (
            ["<w:pPr><w:tabs><w:tab/></w:tabs></w:pPr>", "A", "<w:r><w:tab/></w:r>", "B", "<w:r><w:br/></w:r>", "C"],
            "A\tB\nC",
        ),
        (["<w:del><w:r><w:delText>Tom</w:delText></w:r></w:del>", f"<w:ins>{run('Ida')}</w:ins>"], "Ida"),
        ([f"<w:moveFrom>{run('Ida')}</w:moveFrom>", f"<w:moveTo>{run('Ida')}</w:moveTo>"], "Ida"),
        (
            ["<w:r><w:instrText>HYPERLINK x</w:instrText></w:r>", f"<w:hyperlink>{run('AT&amp;T')}</w:hyperlink>"],
            "AT&T",
        ),
        (["Berg", run("12", '<w:vertAlign w:val="superscript"/>'), " 3"], "Berg¹² 3"),
    ],
)
def test_runs(text_of, parts, expected):
    assert text_of("a.docx", docx(paragraph(*parts))) == expected


def test_an_embedded_document_is_an_attachment(inbox):
    content = docx(paragraph("See"), files=[("package", "embeddings/inner.docx", docx(paragraph("Ida")))])
    records = inbox.records("a.docx", content, annotated=False)
    assert [(record.text, record.meta) for record in records] == [("See", {}), ("Ida", {"attachment": "inner.docx"})]


def test_entities_are_neither_expanded_nor_fetched(inbox, refusal):
    secret = inbox.put("secret.txt", "Hidden")
    nested = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    for entities in (f'<!ENTITY e9 SYSTEM "{secret.as_uri()}">', f'<!ENTITY e0 "ha">{nested}'):
        assert "DOCTYPE" in refusal("a.docx", docx(paragraph("&e9;"), prolog=f"<!DOCTYPE x [{entities}]>"))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "encrypted"),
        (lambda: docx(paragraph("Ida"))[:200], "damaged"),
        (lambda: b"", "damaged"),
        (lambda: docx("<w:p>"), "damaged"),
        (lambda: zipped({"a.txt": "Ida"}), "not a Word document"),
        (lambda: docx(paragraph(), files=[("image", "media/a.png", b"")]), "OCRmyPDF"),
        (lambda: docx("<w:sdt>" * 100_000 + "</w:sdt>" * 100_000), "limit of 1,000 levels"),
        (lambda: docx(" " * 60_000_000), "unpacks to more than the limit"),
    ],
)
def test_what_cannot_be_read_is_named(refusal, make, cause):
    assert cause in refusal("a.docx", make())
