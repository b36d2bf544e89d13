"""Reads tags in any scheme and spelling, finds the columns that hold them, and converts between tags and spans."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from fffner.errors import InputError
from fffner.formats.options import (
    MAX_RECORD_CHARACTERS,
    MAX_RECORD_TOKENS,
    Context,
    FileError,
    Notes,
    UnrelatedError,
    show,
    too_large,
)
from fffner.formats.parsing.fields import without_surrogates
from fffner.formats.parsing.span_items import Span, checked_label
from fffner.formats.parsing.spans import entities_from
from fffner.records import Places, Range, Record

WordSpan = tuple[int, int, str]

OUTSIDE = frozenset(("O", "o", "0", "-"))
STOPS = (".", "!", "?", "。")
UNNAMED_TYPE = "ENTITY"
CHUNK_TYPES = frozenset(("NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "QP", "WHNP"))
_POSITIONS = frozenset("BIESLUM")
_PREFIXES = frozenset(f"{letter}-" for letter in _POSITIONS)
_POSITION = "(?P<position>[BIESLUMbieslum])"
_JOINED = [
    *(re.compile(f"{_POSITION}{joint}(?P<type>.*)", re.DOTALL) for joint in "-_"),
    *(re.compile(f"(?P<type>.+){joint}{_POSITION}", re.DOTALL) for joint in "-_"),
]
_STANDARD = re.compile("(?P<position>[BIESLUM])-(?P<type>.*)", re.DOTALL)
_POSITIONS_ONLY = re.compile(_POSITION)
# Among bare types, E-MAIL is one more type.
_BARE_TYPES = re.compile("(?P<position>[BI])-(?P<type>.*)", re.DOTALL)
_MOST_LEARNED = 200
_FEWEST_TERMS = 5
# What corpora write in the place of O.
_OUTSIDE_NAME = re.compile(
    r"(?i)others?|oth|out|outside|none|null|nil|nan|n/?a|(?:no|non|not)[ _-]?(?:ent.*|ne|tag)|[_*]"
)
_TYPE_NAME = re.compile(r"[_*]|[^\W\d][\w./ -]*")
_HEADING = re.compile(r"(?i)(?:.*[\W_])?(?:ne|ner|tags?|labels?|bio|iob2?|class|type|entity|annotation)(?:[\W_].*|\d)?")


def spans_from_tags(tags: Sequence[str]) -> list[WordSpan]:
    """The word ranges that tags mark, in any of IO, IOB1, BIO, BIOES, BILOU and BMES. A stray `I-` opens one."""
    spans: list[WordSpan] = []
    open_label = None
    for index, tag in enumerate(tags):
        if tag == "O":
            open_label = None
            continue
        prefix, label = (tag[0], tag[2:]) if tag[:2] in _PREFIXES else ("I", tag)
        if prefix in "IMEL" and label == open_label:
            spans[-1] = (spans[-1][0], index + 1, label)
        else:
            spans.append((index, index + 1, label))
        open_label = label if prefix in "BIM" else None
    return spans


def tags_from_spans(spans: Iterable[WordSpan], length: int) -> list[str]:
    """BIO tags for `length` words. The spans must not overlap: see `outermost`."""
    tags = ["O"] * length
    for start, end, label in spans:
        tags[start:end] = [f"B-{label}", *[f"I-{label}"] * (end - start - 1)]
    return tags


def outermost(spans: Iterable[WordSpan]) -> list[WordSpan]:
    """Sorted spans that do not overlap. Of two that do, the longer stays, and of equals the earlier."""
    kept: list[WordSpan] = []
    taken: set[int] = set()
    for span in sorted(spans, key=lambda span: (span[0] - span[1], span[0])):
        positions = range(span[0], span[1])
        if taken.isdisjoint(positions):
            taken.update(positions)
            kept.append(span)
    return sorted(kept)


def record_from_tokens(
    tokens: Sequence[str], tags: Sequence[str], *, source: str = "", place: str = "", notes: Notes | None = None
) -> Record:
    """A record whose text is the tokens joined by single spaces. Blank tokens are not words."""
    if len(tokens) != len(tags):
        raise InputError(f"{Record('', source=source, place=place).where}: {len(tokens)} tokens but {len(tags)} tags.")
    return record_from_word_spans(tokens, spans_from_tags(tags), source=source, place=place, notes=notes or Notes())


def record_from_word_spans(
    tokens: Sequence[str],
    spans: Iterable[WordSpan],
    *,
    source: str,
    place: str,
    notes: Notes,
    lines: Sequence[str] = (),
) -> Record:
    """As `record_from_tokens`, from token ranges, which may overlap. `lines` has each token's own place."""
    where = Record("", source=source, place=place).where
    text = without_surrogates(" ".join(tokens))
    if len(tokens) > MAX_RECORD_TOKENS or len(text) > MAX_RECORD_CHARACTERS:
        raise too_large(where)
    starts = list(accumulate((len(token) + 1 for token in tokens), initial=0))
    words = tuple((start, start + len(token)) for start, token in zip(starts, tokens, strict=False) if token.strip())
    placed = (Span(starts[start], starts[end] - 1, checked_label(label, where)) for start, end, label in spans)
    places = Places(starts[:-1], lines) if lines else None
    return Record(text, entities_from(text, placed, where, notes), words, source, place, places=places)


def spelling_of(tags: Iterable[str]) -> re.Pattern[str]:
    """The pattern that splits these tags into a position letter and a type. Tags that do not match are bare types."""
    named = {tag for tag in tags if _is_named(tag)}
    letters = {tag.upper() for tag in named}
    if letters <= _POSITIONS and letters & {"B", "I"}:
        return _POSITIONS_ONLY
    best = max(_JOINED, key=lambda pattern: sum(bool(pattern.fullmatch(tag)) for tag in named))
    matches = [match for tag in named if (match := best.fullmatch(tag))]
    positions_by_type = defaultdict(set)
    for match in matches:
        positions_by_type[match["type"]].add(match["position"].upper())
    positions = set().union(*positions_by_type.values())
    # SIZE_S, SIZE_M and SIZE_L are types: positions would include a B or an I, or mark only single tokens.
    all_fit = len(matches) == len(named) and (positions & {"B", "I"} or (len(named) > 1 and positions <= {"S", "U"}))
    paired = any(len(found) > 1 and found & {"B", "I"} for found in positions_by_type.values())
    is_standard = best is _JOINED[0] and not any(match["position"] in "bisu" for match in matches)
    if not is_standard and (all_fit or (paired and len(matches) * 2 >= len(named))):
        return best
    standard = [tag for tag in named if is_evident_tag(tag)]
    return _STANDARD if len(standard) * 2 > len(named) or any(tag[0] in "BI" for tag in standard) else _BARE_TYPES


def standard_tag(tag: str, spelling: re.Pattern[str]) -> str:
    """The tag as `O`, or as a position letter, a hyphen and a type. A bare type continues a run of its kind."""
    if tag in OUTSIDE:
        return "O"
    match = spelling.fullmatch(tag)
    return f"{match['position'].upper()}-{match.groupdict().get('type', UNNAMED_TYPE)}" if match else f"I-{tag}"


def outside_tag(tags: Sequence[str], tokens: Iterable[object] = ()) -> str | None:
    """The tag that stands for O in a sample that has no O, if there is one.

    It is the commonest, and has a name such as OTHER. Under any other name, it must cover most tokens, and either be
    the only tag without a position or cover the punctuation too.
    """
    counts = Counter(tags)
    if not counts or not OUTSIDE.isdisjoint(counts):
        return None
    spelling = spelling_of(counts)
    bare = [tag for tag, _ in counts.most_common() if _is_named(tag) and not spelling.fullmatch(tag)]
    is_only = len(bare) == 1 < len(counts) and all(map(_is_named, counts))
    if not bare or not (is_only or counts[bare[0]] == max(counts.values())):
        return None
    if _OUTSIDE_NAME.fullmatch(bare[0]):
        return bare[0]
    stops = [tag for token, tag in zip(tokens, tags, strict=False) if token in STOPS]
    covers_stops = len(stops) > 1 and stops.count(bare[0]) >= len(stops) * 0.9 and len(counts) > 1
    return bare[0] if counts[bare[0]] * 2 > len(tags) and (is_only or covers_stops) else None


def is_heading(cell: str, below: Sequence[str]) -> bool:
    """Whether the first cell of a column names the tags below it, as NE-MAIN does, and is not one of them."""
    spelling, distinct = spelling_of(below), set(below)
    types = {standard_tag(tag, spelling)[2:].upper() for tag in distinct - OUTSIDE}
    is_mistyped_tag = not types.isdisjoint((cell.upper(), cell[1:].upper(), cell[2:].upper()))
    if not _is_named(cell) or is_evident_tag(cell) or is_mistyped_tag:
        return False
    has_positions = any(map(spelling.fullmatch, distinct)) and share_of_tags(below) >= 0.95
    return not spelling.fullmatch(cell) and (has_positions or bool(_HEADING.fullmatch(cell)))


def _is_integer(tag: str) -> bool:
    return tag.removeprefix("-").isdecimal()


def _is_named(tag: str) -> bool:
    return bool(tag) and tag not in OUTSIDE and not _is_integer(tag)


class TagReader:
    """Checks the tags of one file, and gives them in the standard spelling.

    `sample` has the file's first tags, which decide the spelling. If they show none, later tags do.
    `names` are the file's own names for integer tags. The names in the options override them.
    `tokens` are those of the sample.
    """

    def __init__(
        self,
        context: Context,
        sample: Iterable[object],
        names: Sequence[str] | None = None,
        tokens: Iterable[object] = (),
    ) -> None:
        self._source, self._names, self._notes = context.name, context.options.tag_names or names, context.notes
        written = [tag.strip() if isinstance(tag, str) else "" for tag in (*sample, *(self._names or ()))]
        self._outside = outside_tag([*self._names]) if self._names else outside_tag(written, tokens)
        self._named = {tag for tag in written if _is_named(tag) and tag != self._outside}
        self._spelling = spelling_of(self._named)
        self._known: dict[str, str] = {}
        self._first_bare: tuple[str, str] | None = None
        self._has_positions = False

    def read(self, value: object, where: str) -> str:
        if isinstance(value, str) and value in self._known:
            return self._known[value]
        if (tag := self._as_name(value, where)) == self._outside:
            self._notes.warn(f"{self._source}: no token is tagged O, so {show(tag)} was read as O, and is no type.")
            tag = "O"
        if self._spelling is _BARE_TYPES and _is_named(tag) and len(self._named) < _MOST_LEARNED:
            self._named.add(tag)
            self._spelling = spelling_of(self._named)
        standard = standard_tag(tag, self._spelling)
        if standard != "O":
            checked_label(standard[2:], where)
            self._warn_of_spelling(tag, where)
        if isinstance(value, str) and len(self._known) < _MOST_LEARNED:
            self._known[value] = standard
        return standard

    def has_position(self, tag: str) -> bool:
        return bool(self._spelling.fullmatch(tag))

    def _as_name(self, value: object, where: str) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int) or not (tag := str(value).strip()):
            raise InputError(f"{where}: a token has no tag (found {show(value)}). Write O for a token in no entity.")
        if not _is_integer(tag) or (tag == "0" and self._named and not self._names):
            return tag
        if not self._names:
            raise (InputError if self._named or self._outside else FileError)(
                f"{where}: the tag {show(value)} is an integer, and nothing says which name it stands for. "
                "Give the names in order, as in --tag-names O,B-PER,I-PER (tag_names in Python and in params.yaml)."
            )
        if len(tag) > 9 or not 0 <= int(tag) < len(self._names):
            last = len(self._names) - 1
            raise InputError(f"{where}: the tag {show(value)} has no name; the names cover 0 to {last}.")
        return self._names[int(tag)].strip()

    def _warn_of_spelling(self, tag: str, where: str) -> None:
        if not self.has_position(tag):
            self._first_bare = self._first_bare or (tag, where)
        else:
            self._has_positions = True
            if self._spelling is _POSITIONS_ONLY:
                self._notes.warn(f"{self._source}: the tags name no type, so every entity has the type {UNNAMED_TYPE}.")
        if self._first_bare and self._has_positions:
            bare, at = self._first_bare
            self._notes.warn(f"{at}: {show(bare)} has no prefix, unlike other tags. Read as a type.")


def is_evident_tag(value: str) -> bool:
    """Whether this is `O` or has a prefix. A bare type is a tag too, but looks like any word."""
    return value == "O" or value[:2] in _PREFIXES


def evident_tags(cells: Iterable[str]) -> frozenset[str]:
    """The values of a column that look like tags, in the column's own spelling. Bare types are not among them."""
    distinct = frozenset(cells)
    spelling = spelling_of(distinct)
    if spelling is _POSITIONS_ONLY and distinct.isdisjoint(OUTSIDE):  # classes of texts, such as B and M
        return frozenset()
    positioned = {cell for cell in distinct if spelling.fullmatch(cell) or _STANDARD.fullmatch(cell)}
    return distinct & (positioned | OUTSIDE if positioned else {"O"})


def share_of_tags(cells: Sequence[str]) -> float:
    evident = evident_tags(cells)
    return sum(cell in evident for cell in cells) / max(len(cells), 1)


def refuse_term_list(rows: Sequence[Sequence[str]], tag: int, where: str) -> None:
    """Refuse rows that all have a type and form no sentences. A model would learn that every word is an entity."""
    runs = [[row[tag] for row in run if tag < len(row)] for filled, run in groupby(rows, any) if filled]
    tags = [cell for run in runs for cell in run]
    if len(tags) < _FEWEST_TERMS or not all(_is_named(cell) and cell[0].isalpha() for cell in tags):
        return
    # Sentences in which every token has a type, such as addresses, each have several types.
    is_list = len(runs) == 1 or sum(len(set(run)) == 1 for run in runs) * 2 > len(runs)
    parts = {part for cell in tags for part in cell.split()}
    positions = {match["position"].upper() for match in map(spelling_of(parts).fullmatch, parts) if match}
    has_sequences = "O" in parts or not positions <= set("BSU")
    has_stops = any(cell in STOPS for row in rows for cell in row)
    if is_list and len(set(tags)) < len(tags) and not (has_sequences or has_stops or outside_tag(tags)):
        raise UnrelatedError(
            f"{where}: every row has a type, and none is tagged O, so this is a term list and not annotated text. "
            "Pass it with --rules, under a header such as 'term' and 'type', and train on whole sentences."
        )


class TagColumns(NamedTuple):
    """The column of entity tags, and those of nested entities. `ambiguous` is set if another column competes."""

    outer: int
    nested: tuple[int, ...] = ()
    ambiguous: bool = False


def find_tag_columns(columns: Sequence[Sequence[str]], usual: int) -> TagColumns | None:
    """The tag columns of a sample, or None if none shows tags. Of several, `usual` wins, then the last."""
    shares = [share_of_tags(column) for column in columns]
    showing = [index for index, share in enumerate(shares) if share >= 0.1]
    entities = [index for index in showing if not holds_chunks(columns[index])]
    positioned = [index for index in entities if shares[index] >= 0.5 and evident_tags(columns[index]) - OUTSIDE]
    if positioned:
        first, *later = positioned
        following = [first + 1] if first + 1 in entities and set(columns[first + 1]) == {"O"} else []
        if list(nested_columns(columns, first, later)) == later:
            return TagColumns(first, (*following, *later))
        return TagColumns(usual if usual in positioned else positioned[-1], ambiguous=True)
    # A token such as O or I-95 can make the first column look like tags, and tags can stand first.
    if entities[:1] == [0]:
        entities = [0] if all(shares[0] > shares[index] for index in entities[1:]) else entities[1:]
    candidates = [index for index in entities if set(columns[index]) != {"O"}] or entities or showing
    return TagColumns(usual if usual in candidates else candidates[-1]) if candidates else None


def with_standard_outside(
    columns: Sequence[Sequence[str]], token: int = 0, *, is_announced: bool = False
) -> list[Sequence[str]]:
    """The columns of a sample, with O for another name of it, so that the tag columns can be found.

    Any table may have a column that is mostly "none". So unless the file is announced as tokens with tags, it needs
    tags with a position, or a full stop as a token.
    """
    if any("O" in column and share_of_tags(column) >= 0.1 and not holds_chunks(column) for column in columns):
        return list(columns)
    has_sentences = is_announced or any(cell in STOPS for cell in columns[token])

    def standard(column: Sequence[str]) -> Sequence[str]:
        has_types = len(set(column)) > 1 and all(_TYPE_NAME.fullmatch(cell) for cell in column)
        is_tagged = has_types and (has_sentences or evident_tags(column))
        outside = outside_tag(column, columns[token]) if is_tagged else None
        return ["O" if cell == outside else cell for cell in column]

    return list(map(standard, columns))


def holds_chunks(column: Sequence[str]) -> bool:
    """Whether these are tags of syntactic chunks, such as noun phrases, which are no entities."""
    spelling = spelling_of(column)
    counts = Counter(column)
    types = {tag: standard_tag(tag, spelling)[2:].upper() for tag in counts if tag not in OUTSIDE}
    chunks = sum(counts[tag] for tag, name in types.items() if name in CHUNK_TYPES)
    return chunks * 3 > sum(counts[tag] for tag in types) * 2


def nested_columns(columns: Sequence[Sequence[str]], outer: int, candidates: Iterable[int]) -> tuple[int, ...]:
    """The candidates whose spans lie inside those of `outer`, or around them. One with the same spans is not nested."""
    edges = {span[:2] for span in _spans(columns[outer])}

    def is_nested(column: Sequence[str]) -> bool:
        own = {span[:2] for span in _spans(column)}
        return own != edges and (len(_outside(own, edges)) * 20 <= len(own) or _lie_around(own, edges))

    return tuple(index for index in candidates if is_nested(columns[index]))


def _outside(spans: set[Range], others: set[Range]) -> set[Range]:
    """The spans that lie inside none of the others."""
    end_at = {row: end for start, end in others for row in range(start, end)}
    return {(start, end) for start, end in spans if end > end_at.get(start, 0)}


def _lie_around(spans: set[Range], others: set[Range]) -> bool:
    """Whether many spans hold a shorter one of the others, and few repeat or cross one, unlike a second opinion."""
    apart, rows = _outside(others, spans), {row for span in spans for row in range(*span)}
    crossing = sum(not rows.isdisjoint(range(*span)) for span in apart)
    inner_starts = {start for start, _ in others - apart - spans}
    holding = sum(not inner_starts.isdisjoint(range(*span)) for span in spans)
    return holding * 3 >= len(spans) and len(spans & others) <= holding / 2 and crossing * 20 <= len(spans)


def _spans(column: Sequence[str]) -> list[WordSpan]:
    spelling = spelling_of(column)
    return spans_from_tags([standard_tag(tag, spelling) for tag in column])
