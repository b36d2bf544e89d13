"""Word documents: the body with its tables and text boxes, and the headers, footers, notes and comments.

Tracked changes are read as if they had been accepted. Elements go by their local names, which strict OOXML shares.
"""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from fffner.errors import InputError
from fffner.formats.documents.blocks import Blocks, raised
from fffner.formats.documents.document import MAX_ELEMENT_DEPTH, Attachment, Content, Document, only_images, too_deep

ZIP_START = b"PK\x03\x04"
# Word stores an encrypted document in the container of its old format.
OLD_OFFICE_START = b"\xd0\xcf\x11\xe0"

# The kinds of part that hold text, in the order in which they are written.
_TEXT_PARTS = ("header", "officeDocument", "footnotes", "endnotes", "comments", "diagramData", "chart", "footer")
_USUAL_NAME = re.compile(r"word/(header|footer|footnotes|endnotes|comments)\d*\.xml")
_EMBEDDED_PARTS = ("aFChunk", "package", "oleObject")
# A fallback repeats a text box. The others hold deleted text, earlier formatting, tab stops and pronunciation.
_SKIPPED = frozenset(["Fallback", "del", "moveFrom", "pPr", "rPrChange", "rt", "numCache", "numRef"])


def zip_parts(file: Path | IO[bytes]) -> list[zipfile.ZipInfo]:
    """The parts of a zip archive. A damaged one has none."""
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return []


def read(document: Document) -> Content:
    if document.content.startswith(OLD_OFFICE_START):
        raise InputError(
            f"{document.name} is encrypted, or is in Word's old format. Open it, and save it as .docx with no password."
        )
    with _damage_reported(document.name), zipfile.ZipFile(io.BytesIO(document.content)) as archive:
        package = _Package(archive, document)
        parts = package.parts()
        # A section repeats the header of the one before it.
        texts = dict.fromkeys(
            package.parse(name, _Text(document)) for kind in _TEXT_PARTS for name in parts.get(kind, ())
        )
        embedded = (name for kind in _EMBEDDED_PARTS for name in parts.get(kind, ()))
        attachments = tuple(map(package.attachment, embedded))
    text = "\n\n".join(filter(None, texts))
    if not text and not attachments and "image" in parts:
        raise InputError(only_images(document.name))
    return Content(text, attachments=attachments)


@contextmanager
def _damage_reported(name: str) -> Iterator[None]:
    try:  # lxml raises a SyntaxError, and zipfile a RuntimeError for a part that is encrypted
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        KeyError,
        ValueError,
        SyntaxError,
        RuntimeError,
    ) as error:
        reason = str(error.args[0] if error.args else "it ends too soon").rstrip(".")
        raise InputError(f"{name} is damaged, or is not a Word document: {reason}.") from None


class _Package:
    """The parts of the archive. Each is counted against the limit before it is unpacked."""

    def __init__(self, archive: zipfile.ZipFile, document: Document) -> None:
        self._archive, self._document = archive, document
        self._parts = {part.filename.lower().replace("\\", "/"): part for part in archive.infolist()}

    def parts(self) -> dict[str, list[str]]:
        """The document's parts by their kind: those that it refers to, and those that have Word's own names."""
        main = self._relations("").get("officeDocument", ["word/document.xml"])[0]
        found = self._relations(main) | {"officeDocument": [main]}
        listed = {name.lower() for names in found.values() for name in names}
        for name in self._parts:
            if (match := _USUAL_NAME.fullmatch(name)) and name not in listed:
                found.setdefault(match[1], []).append(name)
        return found

    def _relations(self, name: str) -> dict[str, list[str]]:
        """The parts that a part refers to, by their kind. The empty name stands for the package."""
        folder, file = posixpath.split(name)
        listing = posixpath.join(folder, "_rels", f"{file}.rels")
        found: dict[str, list[str]] = {}
        if listing.lower() in self._parts:
            for target, kind in self.parse(listing, _Relations(self._document)).items():
                found.setdefault(kind, []).append(posixpath.normpath(posixpath.join("/", folder, target)).lstrip("/"))
        return found

    def parse(self, name: str, target: "_Events") -> Any:
        from lxml import etree  # slow to import

        parser = etree.XMLParser(target=target, resolve_entities=False, no_network=True, huge_tree=True)
        return etree.fromstring(self._content(name), parser)

    def attachment(self, name: str) -> Attachment:
        return Attachment(posixpath.basename(name), self._content(name), posixpath.splitext(name)[1].lower())

    def _content(self, name: str) -> bytes:
        if (part := self._parts.get(name.lower()) or self._parts.get(unquote(name).lower())) is None:
            raise KeyError(f"its part {name} is missing")
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile unpacks others unbounded
            raise ValueError(f"its part {name} is compressed as Word never does")
        self._document.count_unpacked(part.file_size)
        with self._archive.open(part) as file:
            return file.read(part.file_size)


class _Events:
    """Takes the parser's events, and refuses entities and deep nesting."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._depth = 0

    def doctype(self, *_: object) -> None:
        raise InputError(
            f"{self._document.name} has a DOCTYPE, which Word never writes. Its entities are not expanded."
        )

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_ELEMENT_DEPTH:
            raise too_deep(self._document.name, "elements", MAX_ELEMENT_DEPTH)
        self._enter(tag.rpartition("}")[2], attributes)

    def end(self, tag: str) -> None:
        self._leave(tag.rpartition("}")[2])
        self._depth -= 1

    def _enter(self, name: str, attributes: Mapping[str, str]) -> None: ...
    def _leave(self, name: str) -> None: ...


class _Relations(_Events):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._kinds: dict[str, str] = {}

    def _enter(self, name: str, attributes: Mapping[str, str]) -> None:
        if name == "Relationship" and attributes.get("TargetMode") != "External":
            self._kinds[attributes["Target"]] = attributes["Type"].rpartition("/")[2]

    def close(self) -> dict[str, str]:
        return self._kinds


class _Text(_Events):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        # A text box is anchored anywhere in a sentence, so the boxes are collected apart, and follow the rest.
        self._body, self._boxes = Blocks(document.check_characters), Blocks(document.check_characters)
        self._open_boxes = self._skipped_depth = 0
        self._is_text = self._is_raised = False

    @property
    def _blocks(self) -> Blocks:
        return self._boxes if self._open_boxes else self._body

    def _enter(self, name: str, attributes: Mapping[str, str]) -> None:
        if self._skipped_depth or name in _SKIPPED:
            self._skipped_depth = self._skipped_depth or self._depth
            return
        match name:
            case "r":
                self._is_raised = False
            case "t":
                self._is_text = True
            case "v":  # a name in a chart
                self._is_text = True
                self._blocks.separate("\n\n")
            case "p":
                self._blocks.separate("\n\n")
            case "vertAlign":
                self._is_raised = "superscript" in attributes.values()
            case "br" | "cr":
                self._blocks.end_line()
            case "tab" | "ptab":
                self._blocks.tab()
            case "noBreakHyphen":
                self._blocks.write("-")
            case "tbl":
                self._blocks.start_table()
            case "tr":
                self._blocks.start_row()
            case "tc":
                self._blocks.start_cell()
            case "txbxContent":
                self._open_boxes += 1

    def _leave(self, name: str) -> None:
        self._is_text = False
        if self._skipped_depth:
            self._skipped_depth *= self._skipped_depth != self._depth
        elif name == "tbl":
            self._blocks.end_table()
        elif name == "txbxContent":
            self._open_boxes -= 1

    def data(self, text: str) -> None:
        if self._is_text:
            self._blocks.write(raised(text) if self._is_raised else text)

    def close(self) -> str:
        return "\n\n".join(filter(None, (self._body.text, self._boxes.text)))
