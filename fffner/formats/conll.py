"""Reads a token a line in columns: CoNLL, MIT, Universal NER and Label Studio's CoNLL export."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import regex

from fffner.errors import InputError
from fffner.formats.decode import TextFile
from fffner.formats.entities import CharacterSpan, entities_from
from fffner.formats.faults import show
from fffner.formats.options import Notes, ReadOptions
from fffner.formats.tags import RecordBuilder, is_evident_tag, tag_name
from fffner.records import Record
from fffner.text.words import UNSPACED

_SAMPLE_LINES = 2000
_MOST_COLUMNS = 16
_GAP = re.compile(r"[ \t]+")
_DOCSTART = re.compile(r"(?:O[ \t]+)?-DOCSTART-(?:[ \t]|$)")
_LABEL_STUDIO = re.compile(r"(.*?)[ \t]-X-[ \t]_(?:[ \t]+(.*))?")
_METADATA = re.compile(r"# ?([\w.]+) = ?(.*)")
_HEADER = re.compile(r"(?i)(?:tokens?|words?)[ \t]+(?:\S+[ \t]+)*(?:ner|ner_?tags?|tags?|labels?)")
_UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}]")


@dataclass(frozen=True)
class ColumnLayout:
    """Which columns hold what. `tag` is None for tokens alone; with `grouped`, the first is a sentence id."""

    width: int
    token: int
    tag: int | None
    tabs: bool = False
    grouped: bool = False
    bare_types: frozenset[str] = frozenset()

    def cells(self, line: str) -> list[str]:
        cells = _split(line, self.tabs)
        if self.tabs and len(cells) != self.width and len(spaced := _split(line, tabs=False)) == self.width:
            return spaced
        if self.token == 0 and len(cells) == self.width - 1 and line[0] in " \t" and is_evident_tag(cells[-1]):
            return ["", *cells]  # the token is a space
        return cells


def find_layout(file: TextFile, *, strict: bool, integers: bool) -> ColumnLayout | None:
    """The columns of a file, or None if it has no tags.

    `strict` asks for evidence that prose cannot give by chance; `integers` lets a column of numbers count as tags.
    """
    lines = [line for line in file.head_lines(_SAMPLE_LINES) if line.strip(" \t") and not _DOCSTART.match(line)]
    lines = [line for line in lines if line[0] != "#" or _ends_in_tag(line)]
    if not lines:
        return None
    if sum(bool(_LABEL_STUDIO.fullmatch(line)) for line in lines) * 2 > len(lines):
        return ColumnLayout(2, 0, 1)
    # Tabs alone separate the columns if most lines have one, with no space in their first cell.
    tabs = sum("\t" in line and " " not in _split(line, tabs=True)[0] for line in lines) * 2 > len(lines)
    layouts = (_layout([_split(line, choice) for line in lines], choice, strict, integers) for choice in (tabs, False))
    return next(filter(None, layouts), None)


def tagless_layout(file: TextFile, options: ReadOptions) -> ColumnLayout:
    """The layout of a file that is named as columns but shows no evident tag."""
    rows = [_split(line, tabs=False) for line in file.head_lines(_SAMPLE_LINES) if line.strip() and line[0] != "#"]
    if not options.annotated and all(len(row) == 1 for row in rows):
        return ColumnLayout(1, 0, None)
    types = frozenset(row[-1] for row in rows if len(row) == 2)
    return ColumnLayout(2, 0, 1, bare_types=types)


def read_conll(file: TextFile, layout: ColumnLayout, options: ReadOptions, notes: Notes) -> Iterator[Record]:
    builder = RecordBuilder(file.name, notes)
    raw_text = group = ""
    started = False
    for number, line in file.lines():
        line = line.rstrip("\r")
        if not line.strip(" \t\x0c\x1a") or _DOCSTART.match(line):
            if builder.tokens:
                yield _as_written(builder.close()[0], raw_text, notes)
                raw_text = ""
            continue
        export = _LABEL_STUDIO.fullmatch(line) if "-X-" in line else None
        cells = [export[1], export[2] or ""] if export else layout.cells(line)
        if line[0] == "#" and not export and not _is_token_line(line, cells, layout):
            if (metadata := _METADATA.fullmatch(line)) and metadata[1] == "text":
                raw_text = metadata[2]
            continue
        first, started = not started, True
        if first and _HEADER.fullmatch(line.strip()) and not any(map(is_evident_tag, line.split())):
            continue
        place = f"line {number}"
        where = f"{file.name}, {place}"
        if len(cells) != layout.width and not export:
            raise InputError(
                f"{where}: expected {layout.width} columns with a token and its tag, "
                f"found {len(cells)} in {show(line)}."
            )
        if export:
            token, tag = cells[0], tag_name(cells[1], options.tag_names, where)
        else:
            token = cells[layout.token]
            tag = "O" if layout.tag is None else tag_name(cells[layout.tag], options.tag_names, where)
        if layout.grouped and cells[0] != group:
            group = cells[0]
            yield from builder.close()
        builder.add(token, tag, place)
    for record in builder.close():
        yield _as_written(record, raw_text, notes)


def _split(line: str, tabs: bool) -> list[str]:
    if tabs:
        return [cell.strip(" ") for cell in line.strip(" \t").split("\t") if cell]
    return _GAP.split(line.strip(" \t"))


def _ends_in_tag(line: str) -> bool:
    last = _split(line, "\t" in line)[-1]
    return is_evident_tag(last) and not _METADATA.fullmatch(line)


def _layout(all_rows: Sequence[list[str]], tabs: bool, strict: bool, integers: bool) -> ColumnLayout | None:
    tagged = [row for row in all_rows if len(row) > 1 and any(map(is_evident_tag, row))]
    width = Counter(map(len, tagged or all_rows)).most_common(1)[0][0]
    rows = [row for row in all_rows if len(row) == width]
    if not 2 <= width <= _MOST_COLUMNS or len(rows) < len(all_rows) * (0.8 if strict else 0.5):
        return None
    columns = list(zip(*rows, strict=True))
    evident = [sum(map(is_evident_tag, column)) for column in columns]
    numbered = width > 2 and all(cell.isdecimal() for cell in columns[0]) and (tabs or len(rows) > 1)
    token, tag = int(numbered), width - 1
    if numbered and evident[2] * 2 > len(rows) and not any(cell == "B-NP" for cell in columns[2]):
        tag = 2
    elif evident[0] > evident[tag]:
        token, tag = 1, 0
    tags = columns[tag]
    bare = frozenset(cell for cell in tags if not is_evident_tag(cell))
    prefixed = evident[tag] - tags.count("O")
    if not (integers and all(cell.isdecimal() for cell in tags)):
        if evident[tag] < len(rows) * (0.4 if strict else 0.1):
            return None
        if strict and not ("O" in tags and (len(rows) >= 10 or (len(rows) > 2 and prefixed and not bare))):
            return None
    grouped = numbered and sum(one == other for one, other in pairwise(columns[0])) * 2 >= len(rows)
    return ColumnLayout(width, token, tag, tabs, grouped, frozenset() if prefixed > len(bare) else bare | {"O"})


def _is_token_line(line: str, cells: list[str], layout: ColumnLayout) -> bool:
    """Whether a line that starts with # has the file's columns."""
    if len(cells) != layout.width or layout.token != 0 or _METADATA.fullmatch(line):
        return False
    if layout.tag is None or (layout.tabs and "\t" in line):
        return True
    tag = cells[layout.tag]
    return is_evident_tag(tag) or tag in layout.bare_types or (bool(layout.bare_types) and cells[0] != "#")


def _as_written(record: Record, raw_text: str, notes: Notes) -> Record:
    """In a script without spaces, take the `# text` line as the text, since prediction will see such text."""
    if not _UNSPACED_CHARACTER.search(raw_text) or len(_UNSPACED_CHARACTER.findall(raw_text)) * 5 < len(raw_text):
        return record
    joined = [index for index, character in enumerate(record.text) if not character.isspace()]
    raw = [index for index, character in enumerate(raw_text) if not character.isspace()]
    if [record.text[index] for index in joined] != [raw_text[index] for index in raw]:
        notes.warn(f"{record.where}: the tokens do not spell the '# text' line, so they were joined by spaces.")
        return record
    moved = dict(zip(joined, raw, strict=True))
    spans = [CharacterSpan(moved[entity.start], moved[entity.end - 1] + 1, entity.label) for entity in record.entities]
    return replace(record, text=raw_text, entities=entities_from(raw_text, spans, record.where, notes), words=None)
