"""Mail: the headers that hold names, the body, and the attachments."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from email import errors
from email.header import decode_header
from email.message import Message
from email.parser import BytesParser
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any, cast

from fffner.errors import InputError
from fffner.formats.documents import html
from fffner.formats.documents.document import Attachment, Content, Document, TooLargeError, too_deep
from fffner.formats.documents.kinds import suffix_for

MAX_PARTS, MAX_PART_DEPTH = 1000, 30
# The standard library's time for a header grows with the square of its length, and of its number of parameters.
MAX_HEADER_CHARACTERS, MAX_PARAMETERS = 100_000, 50

_HEADERS = ("From", "Sender", "Reply-To", "To", "Cc", "Bcc", "Date", "Subject")
_MAIL_TYPES = ("message/rfc822", "message/global")
_MAIL_AS_BYTES = "application/x-mail"
_BODY_TYPES = ("text/plain", "text/html")
_ENCRYPTED_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_SIGNATURE_TYPES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")
_QUOTE_MARKS = re.compile(r"(?:> ?)*")
_ENCODED_WORD = r"=\?[\w*-]{1,40}+\?[bBqQ]\?[ ->@-~]*+\?="
_ENCODED_WORDS = re.compile(rf"{_ENCODED_WORD}(?:\s*+{_ENCODED_WORD})*+", re.ASCII)
_FOLD = re.compile(r"[\r\n]+[ \t]*")


def read(document: Document) -> Content:
    message = parse(document)
    if not message.keys():
        raise InputError(f"{document.name} is damaged, or is not a mail: it starts with no header such as 'From:'.")
    headers = [(name.lower(), value) for name, value in message.raw_items()]
    lines = [
        f"{name}: {_header(value, document)}" for name in _HEADERS for key, value in headers if key == name.lower()
    ]
    attachments: list[Attachment] = []
    with _damage_reported(document):
        bodies = _bodies(message, document, attachments)
    return Content("\n\n".join(filter(None, ("\n".join(lines), *bodies))), attachments=tuple(attachments))


@contextmanager
def _damage_reported(document: Document) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError):
        raise InputError(f"{document.name} is damaged: a header's parameters cannot be read.") from None


def parse(document: Document) -> Message:
    """The tree of a MIME message. An attached mail is left as bytes, like any other attachment."""
    parts = 0

    class Part(Message):
        depth = 0

        def attach(self, payload: Any) -> None:
            nonlocal parts
            parts, payload.depth = parts + 1, self.depth + 1
            if payload.depth > MAX_PART_DEPTH:
                raise too_deep(document.name, "parts", MAX_PART_DEPTH)
            if parts > MAX_PARTS:
                raise TooLargeError(f"{document.name} has more parts than the limit of {MAX_PARTS:,}.")
            super().attach(payload)

        def set_raw(self, name: str, value: str) -> None:
            if len(value) > MAX_HEADER_CHARACTERS:
                raise TooLargeError(f"{document.name} has a header of over {MAX_HEADER_CHARACTERS:,} characters.")
            if name.lower().startswith("content-") and value.count(";") > MAX_PARAMETERS:
                raise TooLargeError(f"{document.name} has a header with over {MAX_PARAMETERS} parameters.")
            super().set_raw(name, value)

        def get_content_type(self) -> str:
            kind = super().get_content_type()
            return _MAIL_AS_BYTES if kind in _MAIL_TYPES else "text/plain" if kind.startswith("message/") else kind

    content = document.content
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = document.decoded().encode()
    with _damage_reported(document):
        return BytesParser(Part).parsebytes(content.removeprefix(codecs.BOM_UTF8).lstrip(b"\r\n"))


def attachment(part: Message, document: Document, unnamed: str) -> Attachment:
    """A part as a file. `unnamed` is its name if it has none."""
    declared = Message()
    for key, value in part.raw_items():  # a file's name may be raw UTF-8
        if key.lower() in ("content-type", "content-disposition"):
            declared[key] = _unfolded(value, document)
    with _damage_reported(document):
        name, charset = _header(declared.get_filename() or "", document), declared.get_content_charset()
    kind = "message/rfc822" if part.get_content_type() == _MAIL_AS_BYTES else part.get_content_type()
    content, suffix = cast(bytes, part.get_payload(decode=True) or b""), suffix_for(PurePosixPath(name).suffix, kind)
    return Attachment(name or unnamed, content, suffix, charset)


def _unfolded(value: str, document: Document) -> str:
    """The header on one line. The parser leaves its bytes beyond ASCII as surrogates."""
    raw = _FOLD.sub(" ", value).encode(errors="surrogateescape")
    return raw.decode() if raw.isascii() else replace(document, content=raw, charset=None).decoded("cp1252")


def _header(value: str, document: Document) -> str:
    """Addresses are decoded as plain text too, since parsing them drops comments and malformed names."""

    def decoded(words: re.Match[str]) -> str:
        with suppress(errors.HeaderParseError):
            parts = (replace(document, content=raw, charset=charset) for raw, charset in decode_header(words[0]))
            return "".join(part.decoded("cp1252") for part in parts)
        return words[0]

    return " ".join(_ENCODED_WORDS.sub(decoded, _unfolded(value, document)).split())


def _bodies(part: Message, document: Document, attachments: list[Attachment]) -> list[str]:
    """The texts that a mail program shows for a part. The part's files are added to `attachments`."""
    kind, notes = part.get_content_type(), document.notes
    if kind in _ENCRYPTED_TYPES:
        notes.fail(f"{document.name}: the body is encrypted or sealed. Open it in a mail program, and save it as text.")
        return []
    if any(isinstance(defect, errors.CloseBoundaryNotFoundDefect) for defect in part.defects):
        notes.fail(f"{document.name} is cut short, so its last parts may be missing.")
    if part.is_multipart():
        children: Any = part.get_payload()
        found = [_bodies(child, document, attachments) for child in children]
        return _fullest(found) if kind == "multipart/alternative" else [text for texts in found for text in texts]
    file = attachment(part, document, f"{len(attachments) + 1}")
    is_attached = part.get_content_disposition() == "attachment"
    if kind.startswith("multipart/") or any(isinstance(d, errors.InvalidBase64LengthDefect) for d in part.defects):
        notes.fail(f"{document.name} is damaged: a part of the type {kind} cannot be unpacked.")
    elif kind in _BODY_TYPES and not is_attached and part.get_filename() is None:
        return _body(part, replace(document, content=file.content, charset=file.charset))
    elif kind.startswith("image/") and (part["Content-ID"] or not (is_attached or part.get_filename())):
        notes.dropped["images in the body of a mail"] += 1
    elif kind not in (*_SIGNATURE_TYPES, "text/css"):
        attachments.append(file)
    return []


def _fullest(alternatives: list[list[str]]) -> list[str]:
    """The last alternative is the richest. It gives way to one with twice its words, since it may be a mere notice."""
    words = [sum(len(text.split()) for text in texts) for texts in alternatives]
    least = max(words, default=0) / 2
    return next((texts for texts, count in zip(alternatives[::-1], words[::-1], strict=True) if count >= least), [])


def _body(part: Message, body: Document) -> list[str]:
    if part.get_content_type() == "text/html":
        return [html.text_of(body)]
    text = body.decoded().replace("\r\n", "\n")
    body.check_characters(len(text))
    if text.lstrip().startswith("-----BEGIN PGP MESSAGE-----"):
        body.notes.fail(f"{body.name}: the body is encrypted. Open it in a mail program, and save it as text.")
        return []
    texts = _without_quote_marks(text)
    if str(part.get_param("format")).lower() == "flowed":  # a space at a line's end says that the line goes on
        space = "" if str(part.get_param("delsp")).lower() == "yes" else " "
        texts = (re.sub(r"(?<!^--) \n(?!\n) ?", space, text, flags=re.MULTILINE) for text in texts)
    return [text.strip("\n") for text in texts]


def _without_quote_marks(text: str) -> Iterator[str]:
    """Each run of lines that are quoted equally deeply. The marks would stand inside a name that is wrapped."""
    lines = ((line, match[0]) for line in text.split("\n") if (match := _QUOTE_MARKS.match(line)))
    for _, run in groupby(lines, lambda pair: pair[1].count(">")):
        yield "\n".join(line.removeprefix(marks) for line, marks in run)
