"""Tells the kinds of document apart, and names those that fffner cannot read."""

import re
from pathlib import Path
from typing import IO

from fffner.formats.documents.docx import OLD_OFFICE_START, ZIP_START, zip_parts

MARKDOWN_SUFFIXES = (".md", ".markdown")
SUFFIXES = {
    "pdf": (".pdf",),
    "docx": (".docx", ".docm", ".dotx", ".dotm"),
    "html": (".html", ".htm", ".xhtml"),
    "eml": (".eml", ".mht", ".mhtml"),
}
_MEDIA_TYPES = {
    "application/pdf": ".pdf",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx",
    "application/xhtml+xml": ".html",
    "message/rfc822": ".eml",
    "text/html": ".html",
    "text/markdown": ".md",
    "text/plain": ".txt",
}

_CONVERT = "Save it as .docx or PDF, for example with `soffice --convert-to docx FILE`"
_RICH_TEXT = f"an RTF document. {_CONVERT}"
IMAGE = "an image. fffner does no OCR. Turn it into a PDF with text, with a tool such as OCRmyPDF"
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".tif", ".tiff", ".bmp", ".webp", ".heic", ".avif")
_IMAGE_STARTS = (b"\x89PNG", b"\xff\xd8\xff", b"GIF89", b"GIF87", b"II*\0", b"MM\0*")
_UNREAD_SUFFIXES = {
    **dict.fromkeys((".doc", ".dot"), f"a document in Word's old format. {_CONVERT}"),
    **dict.fromkeys((".odt", ".ott", ".fodt", ".pages", ".wpd"), f"a document of another word processor. {_CONVERT}"),
    **dict.fromkeys((".ppt", ".pptx", ".odp"), "a presentation. Save it as PDF"),
    **dict.fromkeys((".msg", ".pst", ".ost"), "mail in Outlook's own format. Save each message as .eml"),
    **dict.fromkeys(_IMAGE_SUFFIXES, IMAGE),
    ".mbox": "a mailbox. Save each message as .eml",
    ".epub": "an e-book. Unpack it with unzip, which gives HTML files",
}
_BINARY_STARTS = (OLD_OFFICE_START, ZIP_START, b"!BDN", b"\xffWPC")

_HTML_START = re.compile(
    r"\s*+(?:<\?xml[^>]*+>\s*+|<!--(?>.*?-->)\s*+)*+<(?:!doctype html|html|head|body)\b", re.I | re.S
)
_HEADER_LINES = re.compile(r"(?:From .*+\n)?+(?:[!-9;-~]++:.*+\n(?:[ \t].*+\n)*+)++")
# A note may start with "From:" and "Subject:" too, but only a program writes these.
_PROGRAM_HEADER = re.compile(
    r"^(?:mime-version:|message-id:|return-path:|received: +(?:from|by) |from:.*@)", re.I | re.M
)


def suffix_for(suffix: str, media_type: str) -> str:
    """The extension of a file that came with a media type. Senders call any text text/plain, so a name counts more."""
    known = (*_UNREAD_SUFFIXES, *MARKDOWN_SUFFIXES, *(one for group in SUFFIXES.values() for one in group))
    return suffix.lower() if suffix.lower() in known else _MEDIA_TYPES.get(media_type, suffix.lower())


def kind_by_bytes(start: bytes, file: Path | IO[bytes] | None) -> str | None:
    """The kind that a binary file has, whatever its name. `start` holds its first bytes."""
    if start.startswith(ZIP_START) and file and any(part.filename.startswith("word/") for part in zip_parts(file)):
        return "docx"
    return "pdf" if start.startswith(b"%PDF-") else None


def kind_by_name(suffix: str) -> str | None:
    return next((kind for kind, suffixes in SUFFIXES.items() if suffix in suffixes), None)


def kind_by_text(head: str) -> str | None:
    """The kind that the start of a text shows."""
    if _HTML_START.match(head):
        return "html"
    headers = _HEADER_LINES.match(head)
    return "eml" if headers and headers[0].count("\n") > 1 and _PROGRAM_HEADER.search(headers[0]) else None


def unread_kind(start: bytes, suffix: str) -> str | None:
    """What a document is that fffner cannot read, with advice. Web pages and mail are often named .doc or .msg."""
    if start.startswith(b"{\\rtf"):
        return _RICH_TEXT
    if start.startswith(_IMAGE_STARTS):
        return IMAGE
    return (
        None
        if suffix in (".doc", ".dot", ".msg") and not start.startswith(_BINARY_STARTS)
        else _UNREAD_SUFFIXES.get(suffix)
    )
