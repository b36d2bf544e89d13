"""What the document readers take and return, and the limits and decoding that they share."""

import codecs
import io
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from fffner.errors import InputError
from fffner.formats.options import MAX_RECORD_CHARACTERS, MAX_UNPACKED_BYTES, Notes
from fffner.formats.parsing.source import TextFile

MAX_DOCUMENT_BYTES = 500_000_000
MAX_ELEMENT_DEPTH = 1000
# A file and its attachments may unpack to this many bytes, or to this many times its size if that is more.
_UNPACKED_BYTES, _EXPANSION = 50_000_000, 100

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Browsers and mail programs write the first name, and use characters that only the second encoding has.
_WIDER_ENCODINGS = {
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")


class TooLargeError(InputError):
    """A document is over one of the limits on its size."""


@dataclass
class Limits:
    """The limits of one file. `characters` holds for each record, and `unpacked_bytes` for all its parts together."""

    characters: int
    unpacked_bytes: int
    unpacked_so_far: int = 0

    @classmethod
    def for_size(cls, size: int, characters: int = MAX_RECORD_CHARACTERS) -> "Limits":
        return cls(characters, min(MAX_UNPACKED_BYTES, max(_UNPACKED_BYTES, _EXPANSION * size)))


@dataclass
class Document:
    """A file, an upload or an attachment.

    Attributes:
        name: What messages call it.
        suffix: Its extension, in lower case.
        encoding: The encoding that the user gave, which overrides all others.
        charset: The encoding that a mail or a request declares for it.
    """

    name: str
    content: bytes
    suffix: str
    notes: Notes
    limits: Limits
    encoding: str | None = None
    charset: str | None = None

    def check_characters(self, count: int) -> None:
        if count > self.limits.characters:
            raise TooLargeError(f"{self.name} is over the limit of {self.limits.characters:,} characters. Split it.")

    def count_unpacked(self, size: int) -> None:
        if self.limits.unpacked_so_far + size > self.limits.unpacked_bytes:
            raise TooLargeError(
                f"{self.name} unpacks to more than the limit of {self.limits.unpacked_bytes:,} bytes for a file of "
                "its size. Split it, or save it as text."
            )
        self.limits.unpacked_so_far += size

    def decoded(self, charset: str | None = None) -> str:
        """The content as text. `charset` is what the content itself declares.

        A declaration is often wrong, while bytes are hardly ever valid UTF-8 by chance, so UTF-8 is tried first.
        """
        content = self.content
        if self.encoding is None and not content.startswith(_BYTE_ORDER_MARKS):
            may_be_other = b"\0" in content or (content.isascii() and b"\x1b" in content)  # UTF-16 and ISO-2022
            for name in filter(None, (None if may_be_other else "utf-8", self.charset, charset)):
                with suppress(LookupError, ValueError):
                    if (codec := codecs.lookup(name).name) not in _NOT_CHARSETS:
                        return content.decode(_WIDER_ENCODINGS.get(codec, codec))
        return "".join(TextFile(io.BytesIO(content), self.name, self.notes, self.encoding).chunks())


class Attachment(NamedTuple):
    """A file inside a document. `suffix` is that of its name, or else of its declared type."""

    name: str
    content: bytes
    suffix: str
    charset: str | None = None


class Content(NamedTuple):
    """What a reader found. `pages` has the offset at which each page starts."""

    text: str
    pages: tuple[int, ...] | None = None
    attachments: tuple[Attachment, ...] = ()


def only_images(where: str) -> str:
    return f"{where}: there is no text, only an image. fffner does no OCR. Add the text with a tool such as OCRmyPDF."


def too_deep(name: str, what: str, limit: int) -> InputError:
    return InputError(f"{name}: its {what} are nested more deeply than the limit of {limit:,} levels.")
