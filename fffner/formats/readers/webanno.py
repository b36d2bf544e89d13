"""WebAnno TSV 3, as WebAnno and INCEpTION export it. A file is a document, and each sentence is a record."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from fffner.errors import InputError
from fffner.formats.options import MAX_RECORD_CHARACTERS, UnrelatedError, show, too_large
from fffner.formats.parsing.source import Match, Source, clear_if
from fffner.formats.parsing.span_items import Span
from fffner.formats.parsing.spans import AnnotatedText, OffsetReader
from fffner.formats.parsing.tokens import as_document
from fffner.records import Record

_FIRST_LINE = "#FORMAT=WebAnno TSV 3"
_FIRST_FEATURE = 3  # after the id, the offsets and the token
_TYPE_FEATURES = ("value", "label", "type", "tag", "category")
_ROW = re.compile(r"\d+-\d+(\.\d+)?\t(\d{1,12})-(\d{1,12})\t")
# One of a cell's stacked values, with the number that joins the tokens of its span.
_VALUE = re.compile(r"((?:[^\\|\[]|\\.|\[(?!\d++\]))++|(?=\[))(?:\[(\d++)\])?")
_ESCAPE = re.compile(r"\\(.)")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}


@dataclass
class _Sentence:
    """A sentence's `#Text=` lines, and its token rows with their line numbers."""

    place: str
    lines: list[str] = field(default_factory=list)
    rows: list[tuple[int, str]] = field(default_factory=list)
    size: int = 0


def recognise(source: Source) -> Match:
    return clear_if(source.text.head.lstrip().startswith(_FIRST_LINE))


def read(source: Source) -> Iterator[Record]:
    if not recognise(source):
        raise InputError(f"{source.name}, line 1: expected '{_FIRST_LINE}'. Export the document as WebAnno TSV 3.")
    head = source.text.head_lines(500)
    layers = [line.strip().removeprefix("#T_SP=").split("|") for line in head if line.startswith("#T_SP=")]
    column = _type_column(layers)
    if column is None and source.options.annotated:
        raise (InputError if layers else UnrelatedError)(
            f"{source.name}, line 1: expected the layer NamedEntity, or one custom span layer with one feature for "
            f"the type. The span layers are {show(['|'.join(layer).rpartition('.')[2] for layer in layers])}."
        )
    return as_document(OffsetReader(source).parsed_records(_sentences(source), partial(_text, source, column, set())))


def _type_column(layers: Sequence[list[str]]) -> int | None:
    """The column of the entities' types. A layer has one for each feature, and one if it has none."""
    custom, first = [], _FIRST_FEATURE
    for name, *written in layers:
        features = [feature.lower() for feature in written if feature]
        if name.endswith(".NamedEntity") and "value" in features:
            return first + features.index("value")
        if name.startswith("webanno.custom.") and features:
            known = [features.index(feature) for feature in _TYPE_FEATURES if feature in features]
            custom += [first + index for index in known[:1] or range(len(features))]
        first += max(len(features), 1)
    return custom[0] if len(custom) == 1 else None


def _sentences(source: Source) -> Iterator[_Sentence]:
    sentence = None
    for number, line in source.text.lines():
        if line.startswith("#Text="):
            if sentence and sentence.rows:
                yield sentence
            sentence = sentence if sentence and not sentence.rows else _Sentence(f"line {number}")
            sentence.lines.append(line.removeprefix("#Text="))
        elif line.startswith("#") or not line.strip():
            continue
        elif sentence is None:
            raise InputError(f"{source.name}, line {number}: expected a '#Text=' line, found {show(line)}.")
        else:
            sentence.rows.append((number, line))
        sentence.size += len(line)
        if sentence.size > MAX_RECORD_CHARACTERS:
            raise too_large(source.where(sentence.place))
    if sentence:
        yield sentence


def _text(source: Source, column: int | None, earlier_ids: set[str], sentence: _Sentence) -> AnnotatedText:
    """`earlier_ids` has the numbers of the spans in the sentence above, and gets those of this one."""
    text = _unescaped("\n".join(sentence.lines))
    spans: dict[str, Span] = {}
    for where, cells, start, end in _placed_rows(sentence, text, source.name) if column else ():
        if column is None or len(cells) <= column:
            raise InputError(f"{where}: the row has too few columns for the layers that the file declares.")
        for value, shared_id in _VALUE.findall(cells[column]):
            if value != "_":
                label = "" if value == "*" else _unescaped(value)
                key = shared_id or f"single {len(spans)}"
                span = spans.setdefault(key, Span(start, end, label, where=where))
                spans[key] = span._replace(start=min(span.start, start), end=max(span.end, end))
    if not earlier_ids.isdisjoint(spans):
        source.notes.warn(f"{source.where(sentence.place)}: a span runs on from the sentence above, and was split.")
    earlier_ids.clear()
    earlier_ids.update(key for key in spans if key.isdecimal())
    quoted = [span._replace(quoted=text[span.start : span.end]) for span in spans.values()]
    return AnnotatedText(sentence.place, text, quoted, {})


def _placed_rows(sentence: _Sentence, text: str, name: str) -> Iterator[tuple[str, list[str], int, int]]:
    """Each row's cells, and its range in the text. A token is found by its letters, a part of one by its offsets."""
    start = end = token_offset = 0
    for number, line in sentence.rows:
        where, cells = f"{name}, line {number}", line.split("\t")
        if not (row := _ROW.match(line)):
            raise InputError(f"{where}: expected a row such as '1-1<tab>0-3<tab>Tom<tab>PER', found {show(line)}.")
        if row[1]:
            units = text[start:end].encode("utf-16-le")
            first, last = (
                len(units[: 2 * max(int(edge) - token_offset, 0)].decode("utf-16-le", "ignore"))
                for edge in row.group(2, 3)
            )
            yield where, cells, start + first, start + last
            continue
        token = _unescaped(cells[2])
        start = text.find(token, end)
        if start < 0:
            raise InputError(f"{where}: the token {show(token)} is not in the '#Text=' line above. Was it edited?")
        end, token_offset = start + len(token), int(row[2])
        yield where, cells, start, end


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: _CONTROLS.get(match[1], match[1]), text)
