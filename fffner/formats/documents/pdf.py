"""PDF, by pdfium: the text of each page, its filled fields and comments, and the attached files."""

import ctypes
import math
import re
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby, pairwise
from pathlib import PurePosixPath
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from fffner.errors import InputError
from fffner.formats.documents.blocks import raised
from fffner.formats.documents.document import Attachment, Content, Document, TooLargeError, only_images
from fffner.formats.documents.layout import RIGHT_TO_LEFT, WIDEST_SPACE, Word, join_pages, page_paragraphs

MAX_PAGES = 10_000

# pdfium is not thread-safe, even across documents. Every object is closed under the lock, and none is left to the
# garbage collector, which runs in any thread.
_LOCK = threading.Lock()

_STREAM = re.compile(rb">>\s{0,20}stream[\r\n]*+(?!endstream)")
_DICTIONARY_BYTES = 2000
_FIRST_FILTER_IS_FLATE = re.compile(rb"/Filter\s*\[?\s*/FlateDecode")
_IMAGE = re.compile(rb"/Subtype\s*/Image\b")
_CHUNK_BYTES = 1 << 14

# pdfium gives the hyphen at a line's end as 0x02 or U+FFFE, and no line break after it.
_HYPHENS = "\x02\ufffe"
_LINE = re.compile(rf"[^\r\n{_HYPHENS}]+[{_HYPHENS}]?")
_WORD = re.compile(r"\S+")
_NOT_TEXT = re.compile(r"[\x00\x01\x03-\x08\x0e-\x1f\ufffd\uffff]")
_PRIVATE = re.compile(r"[\ue000-\uf8ff]")
# Digits that could be a footnote's mark.
_MARK = re.compile(r"[0-9](?<=[^\s\d].)[0-9]{0,2}(?:,[0-9]{1,3})*(?!\w)")
# A page with no text and more strokes than this is no blank page: its letters may be drawn as outlines.
_FEW_STROKES = 30
# A scan may carry a stamp or a page number as text.
_STAMP_CHARACTERS = 80
_SMALLEST_SIZE = 2


def read(document: Document) -> Content:
    is_intact = _check_streams(document) and b"%%EOF" in document.content.rstrip(b"\0 \r\n")[-4096:]
    with _LOCK, closing(_opened(document)) as pdf:
        if len(pdf) > MAX_PAGES:
            raise TooLargeError(f"{document.name} has more pages than the limit of {MAX_PAGES:,}. Split it.")
        reader = _PageReader(pdf, document)
        pages = [reader.paragraphs(number) for number in range(1, len(pdf) + 1)]
        attachments = tuple(_attachments(pdf, document))
    text, starts = join_pages(pages)
    faults = [] if is_intact else [f"{document.name} is damaged or cut short, so text may be missing. Get it again."]
    faults += reader.faults()
    if not text and not attachments:
        raise InputError(" ".join(faults) or f"{document.name} has no text: its pages are blank, or it is damaged.")
    for fault in faults:
        document.notes.fail(fault)
    if reader.stamped:
        document.notes.warn(
            f"{_pages(document, reader.stamped)}: there are few words beside a large image, whose text is not read. "
            "If it is a scan, add its text with a tool such as OCRmyPDF."
        )
    return Content(text, starts, attachments)


def _opened(document: Document) -> Any:
    try:
        return pdfium.PdfDocument(document.content)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            advice = "Save a copy with no password, for example with `qpdf --decrypt`."
            raise InputError(f"{document.name} is encrypted. {advice}") from None
        raise InputError(f"{document.name} is damaged or incomplete, or is not a PDF.") from None


def _check_streams(document: Document) -> bool:
    """Whether all compressed streams but images are intact. pdfium reports no damage there, and limits no size."""
    content, is_intact, position = document.content, True, 0
    while match := _STREAM.search(content, position):
        dictionary = content[max(position, match.start() - _DICTIONARY_BYTES) : match.start()].rpartition(b" obj")[2]
        position = match.end()
        if _FIRST_FILTER_IS_FLATE.search(dictionary) and not _IMAGE.search(dictionary):
            try:
                stream, size = _inflated(memoryview(content)[position:], document)
                position += size
                for _ in range(1, dictionary.count(b"/FlateDecode")):
                    stream, size = _inflated(memoryview(stream), document)
            except zlib.error:
                is_intact = False
        if (position := content.find(b"endstream", position)) < 0:
            break
    return is_intact or b"/Encrypt" in content  # pdfium opens a file whose password is empty


def _inflated(content: memoryview, document: Document) -> tuple[bytes, int]:
    """The zlib stream at the start of `content`, unpacked, and the number of bytes that it takes there."""
    inflater, parts = zlib.decompressobj(), []
    for start in range(0, len(content), _CHUNK_BYTES):
        chunk = content[start : start + _CHUNK_BYTES]
        parts.append(inflater.decompress(chunk))
        document.count_unpacked(len(parts[-1]))
        if inflater.eof:
            return b"".join(parts), start + len(chunk) - len(inflater.unused_data)
    raise zlib.error


def _attachments(pdf: Any, document: Document) -> Iterator[Attachment]:
    for index in range(pdf.count_attachments()):
        try:
            name = (file := pdf.get_attachment(index)).get_name()
            content = bytes(file.get_data())
        except (pdfium.PdfiumError, UnicodeError):
            document.notes.fail(f"{document.name}, attachment {index + 1} is damaged.")
        else:
            document.count_unpacked(len(content))  # many names may share one stream
            yield Attachment(name, content, PurePosixPath(name).suffix.lower())


def _pages(document: Document, numbers: Sequence[int]) -> str:
    """The place for a message, such as "a.pdf, pages 2-4, 7"."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"{document.name}, page{'s' * (len(numbers) > 1)} {listed}"


class _PageReader:
    """Reads the pages of one PDF, and keeps the numbers of those that it could not read."""

    def __init__(self, pdf: Any, document: Document) -> None:
        self._pdf, self._document = pdf, document
        self._characters = 0
        self._images: list[int] = []
        self._damaged: list[int] = []
        self._garbled: list[int] = []
        self.stamped: list[int] = []
        if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
            raise InputError(f"{document.name} is an XFA form, which has no pages. Print it to PDF from Adobe Reader.")
        if pdf.get_formtype() == raw.FORMTYPE_ACRO_FORM:
            pdf.init_forms()  # with no JavaScript platform, so that no script runs

    def faults(self) -> Iterator[str]:
        if self._images:
            yield only_images(_pages(self._document, self._images))
        if self._damaged:
            yield f"{_pages(self._document, self._damaged)}: the content is damaged or missing."
        if self._garbled:
            yield (
                f"{_pages(self._document, self._garbled)}: the fonts do not say which letters they show. "
                "Replace the text with a tool such as OCRmyPDF, with --force-ocr."
            )

    def paragraphs(self, number: int) -> list[str]:
        try:
            with closing(self._pdf[number - 1]) as page, closing(page.get_textpage()) as text_page:
                self._count(text_page.count_chars())
                return [*page_paragraphs(self._words(number, page, text_page)), *self._annotations(page)]
        except pdfium.PdfiumError:
            self._damaged.append(number)
            return []

    def _count(self, characters: int) -> None:
        self._characters += characters
        self._document.check_characters(self._characters)

    def _words(self, number: int, page: Any, text_page: Any) -> list[Word]:
        text = _characters(text_page)
        size, unknown = len("".join(text.split())), len(_NOT_TEXT.findall(text))
        if unknown > max(size / 8, 3) or unknown + len(_PRIVATE.findall(text)) > size / 2:
            self._garbled.append(number)
            return []
        words = list(_Placer(text_page).words(_NOT_TEXT.sub(" ", text)))
        if size <= _STAMP_CHARACTERS:
            self._look_for_scan(number, page, has_words=bool(words))
        return words

    def _look_for_scan(self, number: int, page: Any, *, has_words: bool) -> None:
        objects = list(page.get_objects())
        images = [one.get_bounds() for one in objects if one.type == raw.FPDF_PAGEOBJ_IMAGE]
        if has_words:
            area = sum((right - left) * (top - bottom) for left, bottom, right, top in images)
            if area > math.prod(page.get_size()) / 2:
                self.stamped.append(number)
        elif images or sum(max(0, raw.FPDFPath_CountSegments(one)) for one in objects) > _FEW_STROKES:
            self._images.append(number)
        elif not objects and not raw.FPDF_DocumentHasValidCrossReferenceTable(self._pdf):
            self._damaged.append(number)

    def _annotations(self, page: Any) -> list[str]:
        """The comments and the values of text fields, which are no part of the page's content."""
        texts, form = [], self._pdf.formenv
        for index in range(raw.FPDFPage_GetAnnotCount(page)):
            annotation = raw.FPDFPage_GetAnnot(page, index)
            kind, text = raw.FPDFAnnot_GetSubtype(annotation), ""
            if kind == raw.FPDF_ANNOT_WIDGET and form:
                buttons = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
                if raw.FPDFAnnot_GetFormFieldType(form, annotation) not in buttons:
                    text = _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)
            elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
                text = _string(
                    raw.FPDFAnnot_GetStringValue, annotation, b"V" if kind == raw.FPDF_ANNOT_WIDGET else b"Contents"
                )
            raw.FPDFPage_CloseAnnot(annotation)
            self._count(len(text) + 1)
            texts.append("\n".join(text.splitlines()).strip())
        return list(filter(None, texts))


def _string(function: Any, *arguments: Any) -> str:
    """Call one of pdfium's functions that fill a buffer with UTF-16."""
    buffer = ctypes.create_string_buffer(function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")


def _characters(text_page: Any) -> str:
    """A character for each of pdfium's indices. The quick call leaves some out, and gives two for some."""
    count, text = text_page.count_chars(), text_page.get_text_range(errors="replace")
    if len(text) == count:
        return text
    codes = map(partial(raw.FPDFText_GetUnicode, text_page.raw), range(count))
    return "".join(chr(code) if code <= 0x10FFFF else "\ufffd" for code in codes)


class _Placer:
    """Asks pdfium where the words of a page stand. Each is turned so that its line runs to the right."""

    def __init__(self, text_page: Any) -> None:
        self._page = text_page.raw
        self._box, self._matrix = raw.FS_RECTF(), raw.FS_MATRIX()
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._cos, self._sin = 1.0, 0.0

    def words(self, text: str) -> Iterator[Word]:
        """The words in the order in which they are drawn. Those with a plain space between them come as one."""
        for line in _LINE.finditer(text):
            words = [word.span() for word in _WORD.finditer(text, *line.span())]
            if not words:
                continue
            size = self._turn_to(words[0][0])
            sides = [self._extent(*word) for word in words]
            gaps = (after[0] - before[1] for before, after in pairwise(sides))
            is_mixed = bool(RIGHT_TO_LEFT.search(line[0]))
            cuts = [at for at, gap in enumerate(gaps, 1) if is_mixed or not -size < gap <= WIDEST_SPACE * size]
            for first, after in pairwise([0, *cuts, len(words)]):
                longest = max(words[first:after], key=lambda word: word[1] - word[0])[0]
                size, bottom = self._turn_to(longest), self._baseline(longest)
                spelling = self._spelling(text, words[first][0], words[after - 1][1], bottom + size / 5)
                yield Word(spelling, sides[first][0], sides[after - 1][1], bottom, size)

    def _turn_to(self, index: int) -> float:
        """Take the direction of a character's line, and return its font's size."""
        matrix, box = self._matrix, self._box
        raw.FPDFText_GetMatrix(self._page, index, matrix)
        angle = math.atan2(matrix.b, matrix.a)
        self._cos, self._sin = math.cos(angle), math.sin(angle)
        size = abs(raw.FPDFText_GetFontSize(self._page, index)) * math.hypot(matrix.c, matrix.d)
        if size < _SMALLEST_SIZE:  # a font that is drawn by its own program may have any scale
            raw.FPDFText_GetLooseCharBox(self._page, index, box)
            size = max(box.top - box.bottom, _SMALLEST_SIZE)
        return size

    def _baseline(self, index: int) -> float:
        raw.FPDFText_GetCharOrigin(self._page, index, self._x, self._y)
        return self._y.value * self._cos - self._x.value * self._sin

    def _extent(self, start: int, end: int) -> tuple[float, float]:
        box, cos, sin = self._box, self._cos, self._sin
        raw.FPDFText_GetLooseCharBox(self._page, start, box)
        sides = [box.left * cos + box.bottom * sin, box.right * cos + box.top * sin]
        raw.FPDFText_GetLooseCharBox(self._page, end - 1, box)
        sides += box.left * cos + box.bottom * sin, box.right * cos + box.top * sin
        return min(sides), max(sides)

    def _spelling(self, text: str, start: int, end: int, raised_from: float) -> str:
        def number(match: re.Match[str]) -> str:
            return raised(match[0]) if self._baseline(start + match.start()) > raised_from else match[0]

        words = " ".join(_MARK.sub(number, text[start:end]).split())
        words = words[:-1] + "-" if words[-1] in _HYPHENS else words
        # A character beyond U+FFFF may come as a surrogate pair.
        return words if words.isascii() else words.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
