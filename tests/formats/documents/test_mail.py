import io

import pytest
from made_documents import IMAGE, docx, encrypted_pdf, lines, mail, paragraph, pdf
from openpyxl import Workbook


def test_headers_are_decoded(text_of):
    message = mail(
        "Hej Åsa", Subject="Till " + "Malmö " * 20, From="Zoë Ek <z@example.org>", Cc='"Berg, Ida" <i@example.org>'
    )
    expected = f'From: Zoë Ek <z@example.org>\nCc: "Berg, Ida" <i@example.org>\nSubject: Till{" Malmö" * 20}\n\nHej Åsa'
    assert text_of("a.eml", bytes(message)) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("To: Zoë\r\n\r\nÅsa\r\nEk\r\n".encode(), "To: Zoë\n\nÅsa\nEk"),
        ("To: Zoë\n\nÅsa".encode("utf-8-sig"), "To: Zoë\n\nÅsa"),
        ("To: Zoë\nContent-Type: text/plain; charset=latin-1\n\nÅsa".encode("latin-1"), "To: Zoë\n\nÅsa"),
        (b'To: "=?utf-8?q?Zo=C3?=\n =?utf-8?b?qw==?= Ek" =?x?b?a?=\n\nA', 'To: "Zoë Ek" =?x?b?a?=\n\nA'),
        (b"To: a\nContent-Transfer-Encoding: quoted-printable\n\nPortu=\ngal Zo=C3=AB", "To: a\n\nPortugal Zoë"),
        (b"To: a\n\nYes.\n> we met Ida\n> Berg\n> > Tom", "To: a\n\nYes.\n\nwe met Ida\nBerg\n\nTom"),
        (b"To: a\nContent-Type: text/plain; format=flowed; delsp=yes\n\nPortu \ngal\nOslo", "To: a\n\nPortugal\nOslo"),
        (b"To: a\nContent-Type: text/html\n\n<p>Ida<p>Tom", "To: a\n\nIda\n\nTom"),
    ],
)
def test_bodies(text_of, source, expected):
    assert text_of("a.eml", source) == expected


@pytest.mark.parametrize(
    ("plain", "rich", "expected"),
    [
        ("*Ida* Berg", "<b>Ida</b> Berg", "Ida Berg"),
        ("Ida Berg left for Oslo", "<img src=cid:a>", "Ida Berg left for Oslo"),
    ],
)
def test_one_alternative_is_read(text_of, plain, rich, expected):
    message = mail(plain)
    message.add_alternative(rich, subtype="html")
    message.get_payload()[1].add_related(b"\x89PNG", "image", "png", cid="<a>")
    assert text_of("a.eml", bytes(message)) == f"Subject: News\n\n{expected}"


def test_each_attachment_is_a_record_or_is_named(inbox):
    book, sheet = Workbook(), io.BytesIO()
    book.active.append(["Eva", "Lima"])
    book.save(sheet)
    files = {
        "Årsbok.pdf": pdf(lines("Oslo"), IMAGE),
        "secret.pdf": encrypted_pdf(),
        "old.doc": b"\xd0\xcf\x11\xe0" + bytes(99),
        "staff.csv": b"name\nTom",
        "scan.png": b"\x89PNG\r\n",
        "staff.xlsx": sheet.getvalue(),
        "program.exe": bytes(range(256)),
    }
    message = mail("See these.", *files.items())
    message.add_attachment(mail("Earlier.", ("cv", docx(paragraph("Ida")))), filename="fwd.eml")
    records = inbox.records("a.eml", bytes(message), annotated=False)
    assert {record.meta.get("attachment"): record.text for record in records} == {
        None: "Subject: News\n\nSee these.",
        "Årsbok.pdf": "Oslo",
        "staff.csv": "name\nTom",
        "staff.xlsx": "Sheet\n\nEva\tLima",
        "fwd.eml": "Subject: News\n\nEarlier.",
        "fwd.eml/cv": "Ida",
    }
    assert records[-1].where.endswith("a.eml, attachment fwd.eml/cv") and records[1].pages == (0, 4)
    causes = [
        "Årsbok.pdf, page 2",
        "secret.pdf is encrypted",
        "old.doc is a document",
        "scan.png is an image",
        "exe holds binary",
    ]
    assert all(cause in message for cause, message in zip(causes, inbox.notes.failures.messages, strict=True))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (bytes(mail("Ida", ("a.txt", b"Tom " * 99)))[:-90], "cut short"),
        (b"To: a\nContent-Type: application/pkcs7-mime\n\nMIAG", "encrypted"),
        (b"To: a\n\n-----BEGIN PGP MESSAGE-----\nhQ", "encrypted"),
        (b"To: a\nContent-Type: multipart/mixed; boundary=b\n\nIda", "damaged"),
        (b"To: a\nContent-Type: message/rfc822\n\n" * 5000, "limit of 10 levels"),
    ],
    ids=range(5),
)
def test_a_mail_that_is_read_in_part_says_so(inbox, source, cause):
    assert inbox.records("a.eml", source, annotated=False)
    assert cause in inbox.notes.failures.messages[0]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (bytes(range(256)), "not a mail"),
        ("".join(f"Content-Type: multipart/mixed; boundary={n}\n\n--{n}\n" for n in range(5000)), "limit of 30 levels"),
        ("Content-Type: multipart/mixed; boundary=b\n\n" + "--b\n\nIda\n" * 5000, "limit of 1,000"),
        ("Content-Type: text/plain" + ";" * 200_000, "header of over 100,000"),
        ("Content-Type: text/plain" + ";" * 90_000, "over 50 parameters"),
        ("Content-Type: text/plain; name*=\0''a\n\nIda", "damaged"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_is_named(refusal, source, cause):
    assert cause in refusal("a.eml", source)
