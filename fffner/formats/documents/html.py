"""HTML: all that a reader could see, with navigation and footers, and without scripts and styles."""

import re
from collections.abc import Mapping

from fffner.errors import InputError
from fffner.formats.documents.blocks import Blocks, raised
from fffner.formats.documents.document import MAX_ELEMENT_DEPTH, Content, Document, too_deep

_CHARSET = re.compile(rb"""<(?:meta|\?xml)\b[^<>]{0,200}?(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_HEAD_BYTES = 1 << 14
_SPACES = re.compile(r"[ \t\r\n\f]+")
# In XHTML, an empty element of these closes itself. An HTML parser would take the rest of the file for its content.
_SELF_CLOSED = re.compile(r"<(script|style|title|iframe|textarea)\b[^<>]*/>", re.IGNORECASE)
_UNSEEN = frozenset(["script", "style", "iframe", "noembed", "noframes", "rt", "rp"])
_PREFORMATTED = frozenset(["pre", "textarea", "xmp", "plaintext"])
_BLOCKS = _PREFORMATTED | frozenset(
    """address article aside blockquote body button caption center dd details dialog div dl dt fieldset figcaption
    figure footer form h1 h2 h3 h4 h5 h6 header hr label legend li main menu nav noscript ol option p section select
    summary svg template text title ul""".split()  # noqa: SIM905
)
_NOT_TEXT_INPUTS = ("hidden", "password", "checkbox", "radio")


def read(document: Document) -> Content:
    page = _parse(document)
    if not page.blocks.text and page.has_other_content:
        raise InputError(
            f"{document.name} has no text, only images, frames or scripts, which fffner does not fetch or run. "
            "Print it to PDF from a browser, and give images their text with a tool such as OCRmyPDF."
        )
    return Content(page.blocks.text)


def text_of(document: Document) -> str:
    """The text, which may be empty, as a mail's body may be."""
    return _parse(document).blocks.text


def _parse(document: Document) -> "_Page":
    from lxml import etree  # slow to import

    declared = _CHARSET.search(document.content, 0, _HEAD_BYTES)
    source = _SELF_CLOSED.sub(r"<\1></\1>", document.decoded(declared[1].decode() if declared else None))
    page = _Page(document)
    # Without huge_tree, libxml2 stops in silence at 256 levels, or at a text of 10 MB.
    parser = etree.HTMLParser(target=page, encoding="utf-8", huge_tree=True, no_network=True)
    if source.strip():
        etree.fromstring(source.encode(errors="replace"), parser)
    return page


class _Page:
    """Takes the parser's events."""

    def __init__(self, document: Document) -> None:
        self.blocks = Blocks(document.check_characters)
        self.has_other_content = False
        self._name = document.name
        self._depth = self._unseen = self._preformatted = self._raised = 0
        self._follows_link = False
        # Images' descriptions and fields' values come last, so that they part no sentence.
        self._captions: dict[str, None] = {}

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._count(tag, 1)
        if self._depth > MAX_ELEMENT_DEPTH:
            raise too_deep(self._name, "elements", MAX_ELEMENT_DEPTH)
        self.has_other_content |= tag in ("img", "script", "frame", "iframe", "embed", "object")
        match tag:
            case "br":
                self.blocks.end_line()
            case "table":
                self.blocks.start_table()
            case "tr":
                self.blocks.start_row()
            case "td" | "th":
                self.blocks.start_cell()
            case "a" if self._follows_link:  # a style sheet sets the links of a menu apart
                self.blocks.separate("\n")
            case "img":
                self._captions[attributes.get("alt", "")] = None
            case "input" if attributes.get("type", "").lower() not in _NOT_TEXT_INPUTS:
                self._captions[attributes.get("value", "")] = None

    def end(self, tag: str) -> None:
        self._count(tag, -1)
        self._follows_link |= tag == "a"
        if tag == "table":
            self.blocks.end_table()

    def data(self, text: str) -> None:
        if self._unseen:
            return
        self._follows_link = False
        if not self._preformatted:
            self._write(raised(text) if self._raised else text)
            return
        for number, line in enumerate(text.replace("\r\n", "\n").split("\n")):
            if number:
                self.blocks.end_line()
            self.blocks.write(line)

    def close(self) -> None:
        for caption in self._captions:
            self.blocks.end_table()
            self._write(caption)

    def _write(self, text: str) -> None:
        self.blocks.write(_SPACES.sub(" ", text))

    def _count(self, tag: str, step: int) -> None:
        self._depth += step
        self._unseen += step * (tag in _UNSEEN)
        self._preformatted += step * (tag in _PREFORMATTED)
        self._raised += step * (tag == "sup")
        if tag in _BLOCKS:
            self.blocks.separate("\n\n")
