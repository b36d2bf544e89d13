"""Builds small PDF, Word and mail files."""

import io
import zipfile
import zlib
from email.message import EmailMessage

IMAGE = "q 500 0 0 700 50 50 cm /Scan Do Q"
WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_RESOURCES = "<</Font<</F 3 0 R>>/XObject<</Scan 4 0 R>>>>"


def at(x, y, text, size=12, spacing=0):
    """Draws a text in Helvetica."""
    return f"BT /F {size} Tf {spacing} Tw {x} {y} Td ({text}) Tj ET\n"


def lines(*texts, x=72, y=720, pitch=14):
    return "".join(at(x, y - pitch * number, text) for number, text in enumerate(texts) if text)


def stream(content, entries=""):
    packed = zlib.compress(content if isinstance(content, bytes) else content.encode("cp1252"))
    return f"<<{entries}/Filter/FlateDecode/Length {len(packed)}>>\nstream\n".encode() + packed + b"\nendstream"


def pdf(*pages, catalog="", page="", trailer="", objects=()):
    """A page for each content stream. `objects` are numbered from 5, and the other keywords add entries."""
    first = 5 + len(objects)
    kids = " ".join(f"{first + 2 * index} 0 R" for index in range(len(pages)))
    parts = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}/MediaBox[0 0 612 792]/Resources{_RESOURCES}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
        stream(b"\x80", "/Subtype/Image/Width 1/Height 1/ColorSpace/DeviceGray/BitsPerComponent 8"),
        *objects,
    ]
    for content in pages:
        parts += f"<</Type/Page/Parent 2 0 R/Contents {len(parts) + 2} 0 R{page}>>", stream(content)
    file, offsets = bytearray(b"%PDF-1.7\n"), []
    for number, part in enumerate(parts, 1):
        offsets.append(f"{len(file):010} 00000 n \n")
        file += b"%d 0 obj\n%b\nendobj\n" % (number, part if isinstance(part, bytes) else part.encode())
    size, table = len(parts) + 1, "".join(offsets)
    end = f"xref\n0 {size}\n0000000000 65535 f \n{table}trailer\n<</Size {size}/Root 1 0 R{trailer}>>\n"
    return bytes(file) + f"{end}startxref\n{len(file)}\n%%EOF\n".encode()


def encrypted_pdf():
    keys = f"<</Filter/Standard/V 1/R 2/P -4/O<{'1f' * 32}>/U<{'2e' * 32}>>>"
    return pdf(lines("Ida Berg"), objects=[keys], trailer="/Encrypt 5 0 R/ID[<01><01>]")


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*parts):
    """Each part is a text, or XML."""
    return f"<w:p>{''.join(part if part.startswith('<') else run(part) for part in parts)}</w:p>"


def table(*rows):
    cells = ("".join(f"<w:tc>{c if c.startswith('<') else paragraph(c)}</w:tc>" for c in row) for row in rows)
    return f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def zipped(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def docx(body, *, namespace=WORD, prolog="", files=(), **parts):
    """`parts` has the XML of other parts by their kind, and `files` has the kind, name and bytes of others."""

    def xml(content):
        return f'{prolog}<w:part xmlns:w="{namespace}" xmlns:mc="urn:compatibility">{content}</w:part>'

    def listing(targets):
        links = (f'<Relationship Type="{_RELATIONS}/{kind}" Target="{name}"/>' for kind, name, _ in targets)
        return f"<Relationships>{''.join(links)}</Relationships>"

    others = [*((kind, f"{kind}1.xml", xml(content)) for kind, content in parts.items()), *files]
    return zipped(
        {
            "_rels/.rels": listing([("officeDocument", "word/document.xml", "")]),
            "word/document.xml": xml(f"<w:body>{body}</w:body>"),
            "word/_rels/document.xml.rels": listing(others),
            **{f"word/{name}": content for _, name, content in others},
        }
    )


def mail(body, *attachments, **headers):
    """Each attachment is a name and its bytes."""
    message = EmailMessage()
    for name, value in (headers or {"Subject": "News"}).items():
        message[name] = value
    message.set_content(body)
    for name, content in attachments:
        message.add_attachment(content, maintype="application", subtype="octet-stream", filename=name)
    return message
