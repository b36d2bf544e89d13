from concurrent.futures import ThreadPoolExecutor

import pytest
from made_documents import IMAGE, at, encrypted_pdf, lines, pdf, stream

import fffner
from fffner.formats import write
from fffner.formats.documents.pdf import MAX_PAGES

PROSE = ("The two of them went on by train to Portu-", "gal, where they were to meet with Ida", "Berg at noon.")


@pytest.mark.parametrize("pitch", [14, 21, 28])
def test_lines_wrap_and_paragraphs_are_apart(text_of, pitch):
    content = at(72, 760, "Travels", size=20) + lines(*PROSE, "", "Zoë left.", pitch=pitch)
    assert text_of("a.pdf", pdf(content)) == "Travels\n\n" + "\n".join(PROSE) + "\n\nZoë left."


def test_a_turned_page_reads_like_an_upright_one(text_of):
    content = lines(*PROSE, y=500) + at(72, 400, "Oslo") + at(200, 400, "Lima")
    turned = pdf(f"0 1 -1 0 612 0 cm {content}", page="/Rotate 90")
    assert text_of("a.pdf", turned) == text_of("b.pdf", pdf(content)) == "\n".join(PROSE) + "\n\nOslo\tLima"


def test_a_cell_that_wraps_stays_in_its_row(text_of):
    rows = [
        (["Name"], ["City"], ["Job"]),
        (["Ida", "Berg"], ["Portu-", "gal"], ["Bank of", "Lima"]),
        (["Tom"], ["Oslo"], ["None"]),
    ]
    cells = (
        (cell, 72 + 120 * x, 700 - y) for row, y in zip(rows, (0, 20, 54), strict=True) for x, cell in enumerate(row)
    )
    content = "".join(lines(*cell, x=x, y=y) for cell, x, y in cells)
    assert text_of("a.pdf", pdf(content)) == "Name\tCity\tJob\nIda Berg\tPortugal\tBank of Lima\nTom\tOslo\tNone"


def test_stretched_spaces_part_no_cells_and_columns_follow_one_another(text_of):
    left = at(72, 700, "met Ida Berg today", spacing=12) + lines(*["and then some more"] * 11, "came with Tom", y=686)
    text = text_of("a.pdf", pdf(left + lines("Lund to Oslo.", x=320, y=700)))
    assert text.startswith("met Ida Berg today\nand") and text.endswith("with Tom\nLund to Oslo.")


def test_a_footnote_mark_is_raised(text_of):
    content = "BT /F 12 Tf 72 700 Td (We met Berg) Tj /F 7 Tf 4 Ts (12) Tj /F 12 Tf 0 Ts ( on the A4.) Tj ET"
    assert text_of("a.pdf", pdf(content)) == "We met Berg¹² on the A4."


def test_entities_have_their_page_and_wrapped_names_are_whole(inbox):
    def page(number, *texts):
        return at(72, 770, "Annual report") + lines(*texts) + at(300, 40, str(number))

    pages = page(1, *PROSE, "", "After that they flew on to Mozam-"), page(2, "bique and rested."), "", page(4, "Oslo.")
    names = ["Portugal", "Ida Berg", "Mozambique", "Oslo"]
    model = fffner.train(rules=[{"label": "NAME", "pattern": name} for name in names])
    (record,) = model.predict_many(fffner.read(inbox.put("a.pdf", pdf(*pages))))
    found = [(entity["text"], entity["page"]) for entity in record.to_dict()["entities"]]
    assert found == [("Portu-\ngal", 1), ("Ida\nBerg", 1), ("Mozam-\nbique", 1), ("Oslo", 4)]
    assert record.text.count("Annual report") == 3
    assert "page" not in model.predict("Oslo").to_dict()["entities"][0]


def test_fields_comments_and_attachments(inbox):
    objects = [
        "<</Type/Annot/Subtype/Widget/Parent 6 0 R/Rect[72 600 200 620]>>",
        "<</FT/Tx/T(name)/V(Ida Berg)/Kids[5 0 R]>>",
        "<</Type/Annot/Subtype/Text/Contents(Ask Tom)/Rect[72 500 90 520]>>",
        stream(b"Eva Holm", "/Type/EmbeddedFile"),
    ]
    files = "/Names<</EmbeddedFiles<</Names[(a)<</Type/Filespec/F(list.txt)/EF<</F 8 0 R>>>>]>>>>"
    content = pdf(
        lines("Name:"), objects=objects, page="/Annots[5 0 R 7 0 R]", catalog=f"/AcroForm<</Fields[6 0 R]>>{files}"
    )
    records = inbox.records("a.pdf", content, annotated=False)
    assert [(record.place, record.text) for record in records] == [
        ("document", "Name:\n\nIda Berg\n\nAsk Tom"),
        ("attachment list.txt", "Eva Holm"),
    ]


def test_pages_that_are_images_are_named_after_the_rest_is_read(inbox):
    outlines = "10 10 5 5 re f " * 30
    records = fffner.read(inbox.put("a.pdf", pdf(lines("Oslo"), IMAGE, IMAGE, "", outlines, lines("Lima"))))
    assert next(records).text == "Oslo\n\nLima"
    with pytest.raises(fffner.InputError, match=r"a\.pdf, pages 2-3, 5: .*only an image.*OCRmyPDF"):
        next(records)


def test_a_scan_with_a_stamp_gets_a_warning(text_of, inbox):
    assert text_of("a.pdf", pdf(IMAGE + " " + lines("COPY 17"))) == "COPY 17"
    assert "page 1: there are few words beside a large image" in inbox.said


WHOLE = pdf(lines("Oslo"), lines(*PROSE))


@pytest.mark.parametrize(
    "content",
    [WHOLE[: WHOLE.index(b"startxref")], WHOLE.replace(stream(lines(*PROSE))[-40:-20], b"x" * 20)],
    ids=["cut", "changed"],
)
def test_damage_that_pdfium_passes_over_is_named(inbox, content):
    with pytest.raises(fffner.InputError, match=r"a\.pdf is damaged"):
        list(fffner.read(inbox.put("a.pdf", content)))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: pdf(IMAGE), "only an image"),
        (lambda: pdf(""), "no text"),
        (encrypted_pdf, "encrypted"),
        (lambda: WHOLE[:300], "damaged"),
        (lambda: b"", "damaged"),
        (lambda: b"<html>Not found</html>", "not a PDF"),
        (lambda: pdf(lines(r"\001\003\004\005\006\007\016\017")), "fonts"),
        (lambda: pdf(*[""] * (MAX_PAGES + 1)), "limit of 10,000"),
        (lambda: pdf(b" " * 60_000_000), "unpacks to more than the limit of 50,000,000"),
    ],
)
def test_what_cannot_be_read_is_named(refusal, make, cause):
    assert cause in refusal("a.pdf", make())


def test_many_threads_read_at_once(inbox):
    paths = [inbox.put(f"{number}.pdf", pdf(*[lines(*PROSE, str(number))] * 5)) for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(list, map(fffner.read, paths))) == [list(fffner.read(path)) for path in paths]


@pytest.mark.parametrize("to", ["jsonl", "parquet"])
def test_pages_survive_writing_and_reading(inbox, to):
    model = fffner.train(rules=[{"label": "LOC", "pattern": "Oslo"}])
    found = model.predict_many(fffner.read(inbox.put("a.pdf", pdf(lines("Oslo."), lines("Oslo.")))))
    write(found, to, inbox.folder / f"a.{to}")
    assert [entity.page for entity in inbox.records(f"a.{to}")[0].entities] == [1, 2]
