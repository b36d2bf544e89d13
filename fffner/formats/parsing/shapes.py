"""Finds the text, tokens, tags and spans in an object, under whichever keys a tool has put them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise, repeat
from typing import Any, NamedTuple

from fffner.errors import InputError
from fffner.formats.options import Context, ReadOptions, raise_faults, show
from fffner.formats.parsing.fields import (
    END_KEYS,
    LABEL_KEYS,
    SPAN_KEYS,
    START_KEYS,
    TAG_KEYS,
    TEXT_KEYS,
    TOKEN_KEYS,
    Fields,
    SharedCells,
    fields_of,
    first_of,
    other_keys,
)
from fffner.formats.parsing.span_items import QUOTE_KEYS, Span, has_label, is_span, items_by_type, offset, parse_spans
from fffner.formats.parsing.spans import AnnotatedText
from fffner.formats.parsing.tags import evident_tags, is_evident_tag
from fffner.records import Range

_OTHER_TAG_KEY = re.compile(r"(?!pos|upos|xpos|chunk|dep).*(?:ner|tag|label)")
_MODEL_KEYS = ("prediction", "predictions", "suggestion", "suggestions")
_NOT_SPAN_KEYS = (*TOKEN_KEYS, *_MODEL_KEYS, "sents", "sentences", "relations", "comments", "offsets")
# A word processor may have curled its quotes.
_LIST_OF_STRINGS = re.compile(r"""\s*\[['"‘’“”„]""")
# An object under these keys lists mentions by their type. Under `label`, it may hold the classes of a text instead.
_ENTITY_KEYS = ("entities", "spans", "ents", "ner", "mentions")
_SPACE = re.compile(r"\s")


def text_key(fields: Fields) -> str | None:
    """The key of the text. Old doccano exports have it under `data`."""
    for key in (*TEXT_KEYS, "data"):
        if isinstance(fields.get(key), str):
            return key
        if key == "text" and key in fields:
            break
    return None


def text_of(fields: Fields) -> str | None:
    key = text_key(fields)
    return key and fields[key]


def no_text(value: Any, where: str, kind: type[InputError] = InputError) -> InputError:
    found = f"the keys {show(list(value))}" if isinstance(value, dict) else show(value)
    if isinstance(value, dict) and "text" in value:
        found = f"{show(value['text'])} under 'text'"
    return kind(f"{where}: expected a record with a string under 'text' or a list under 'tokens', found {found}.")


def fill_null_text(fields: Fields) -> None:
    """Make a null text an empty one, so that its row still gives a record."""
    key = next((key for key in TEXT_KEYS if key in fields), None)
    if key and fields[key] is None and text_of(fields) is None and not first_of(fields, TOKEN_KEYS):
        fields[key] = ""
    elif key is None and "tokens" in fields and fields["tokens"] is None:
        fields["tokens"] = []


def token_lists(fields: Fields) -> list[str]:
    """The keys that are named for tokens or a text, and that hold a list."""
    return [key for key in (*TOKEN_KEYS, *TEXT_KEYS) if isinstance(fields.get(key), list)]


def tokens_of(fields: Fields, where: str) -> list[str] | None:
    """The tokens, where they are strings. Prodigy's token objects and fffner's word ranges are not."""
    for key in (*TOKEN_KEYS, *TEXT_KEYS):
        value = fields.get(key)
        if isinstance(value, str) and key in ("tokens", "words"):
            if _LIST_OF_STRINGS.match(value) and value.rstrip().endswith("]"):
                raise InputError(f"{where}: the list under '{key}' cannot be read: {show(value)}.")
            return value.split()
        if isinstance(value, list) and not (value and isinstance(value[0], dict | list)):
            for token in value:
                if token is ...:
                    raise InputError(
                        f"{where}: the list under '{key}' was cut short with '...' when it was printed. "
                        "Export the data as JSON Lines or Parquet."
                    )
                if not isinstance(token, str):
                    raise InputError(f"{where}: expected strings under '{key}', found {show(token)}.")
            return value
    return None


def words_of(fields: Fields, length: int, where: str) -> tuple[Range, ...] | None:
    """The character ranges that fffner's own records hold under `words`. `length` is that of the text."""
    if not isinstance(items := fields.get("words"), list):
        return None
    pairs = [(item.get("start"), item.get("end")) if isinstance(item, dict) else item for item in items]
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        return None
    words = tuple((offset(pair[0], pair, where), offset(pair[1], pair, where)) for pair in pairs)
    for before, word in pairwise([(0, 0), *words]):
        if not before[1] <= word[0] < word[1] <= length:
            raise InputError(f"{where}: the word {show(list(word))} is out of order or outside the text.")
    return words


def tags_of(fields: Fields, *, has_tokens: bool) -> tuple[str, list[Any]] | None:
    """The key and the values of a tag for each token, as a list or in one string."""
    others = [key for key in fields if _OTHER_TAG_KEY.match(key)] if has_tokens else []
    with_spans: bool | None = None
    for key in (*TAG_KEYS, *others):
        value = fields.get(key)
        if isinstance(value, str):
            value = value.replace(",", " ").split()
            if not evident_tags(value):
                continue
        if isinstance(value, list) and value and not isinstance(value[0], dict | list | tuple):
            if with_spans is None:
                with_spans = bool(span_lists(fields))
            if has_tokens and not with_spans:
                return key, value
            known = evident_tags(tag for tag in value if isinstance(tag, str))
            evident = [isinstance(tag, str) and tag in known for tag in value]
            if any(evident) if has_tokens else all(evident) and _fits_text(value, fields) and not with_spans:
                return key, value
    if has_tokens and fields.keys().isdisjoint(SPAN_KEYS):
        return next(((key, []) for key in TAG_KEYS if fields.get(key) == []), None)
    return None


def _fits_text(tags: list[Any], fields: Fields) -> bool:
    """Whether these are tags for the words of the text. A topic such as "E-commerce" also looks like a tag."""
    text = text_of(fields)
    is_topic = len(tags) == 1 and not is_evident_tag(tags[0])
    return text is not None and not is_topic and ("O" in tags or len(tags) == len(text.split()))


def written_tags(fields: Fields) -> list[Any]:
    """The object's tags as they are written. The list is empty if it has none."""
    has_tokens = bool(token_lists(fields)) or isinstance(first_of(fields, ("tokens", "words")), str)
    return tagged[1] if (tagged := tags_of(fields, has_tokens=has_tokens)) else []


def tagged_tokens(fields: Fields) -> list[tuple[Any, Any]]:
    """Each of the object's tags, after its token or an empty string."""
    tokens = next((fields[key] for key in token_lists(fields)), ())
    return list(zip(chain(tokens, repeat("")), written_tags(fields), strict=False))


def spans_of(fields: Fields, where: str) -> list[Any] | None:
    """The items of the record's list of spans, or None if it has no such key."""
    if lists := span_lists(fields):
        known = next((key for key in SPAN_KEYS if key in lists), None)
        # Label Studio's flat exports have a key for each set of labels.
        if known and "annotationid" not in fields:
            return lists[known]
        return [item for items in lists.values() for item in items]
    present = {key: fields[key] for key in (*SPAN_KEYS, "nertags", *_wrappers(fields)) if fields.get(key) is not None}
    for key, value in present.items():
        if isinstance(value, dict) and not (inner := fields_of(value)).keys().isdisjoint(_ENTITY_KEYS):
            return spans_of(inner, where)
        if isinstance(value, dict) and is_span(value):
            return [value]
        if isinstance(value, dict) and (key in _ENTITY_KEYS or all(isinstance(v, list | dict) for v in value.values())):
            return items_by_type(value, where)
        if isinstance(value, list) and value and isinstance(value[0], dict | list):
            return value
        if value not in ([], "") and ([] not in present.values() or key in ("entities", "spans")):
            if "annotationid" in fields:
                continue
            raise InputError(
                f"{where}: expected a list of spans such as [0, 3, \"PER\"] under '{key}', found {show(value)}."
            )
    return [] if present else None


def _wrappers(fields: Fields) -> list[str]:
    """The keys that hold spaCy's `{"entities": [...]}`."""
    wrappers = (key for key, value in fields.items() if isinstance(value, dict) and "entities" in value)
    return [key for key in wrappers if key not in (*_NOT_SPAN_KEYS, "meta", "metadata")]


def annotation_keys(fields: Fields, *, annotated: bool, has_entities: bool) -> list[str]:
    """The keys that hold spans. If annotations are asked for, also the keys for spans that are null or empty."""
    empty: tuple[Any, ...] = ([], {}, "", None) if annotated else ([],)
    lists, named = span_lists(fields), {key: fields[key] for key in (*SPAN_KEYS, "nertags") if key in fields}
    keys = [key for key, value in named.items() if value in empty or (isinstance(value, dict) and "entities" in value)]
    if (annotated or has_entities) and not lists:
        keys += [*_wrappers(fields), *[key for key in named if named[key] and isinstance(named[key], dict | list)][:1]]
    return [*lists, *keys]


def span_lists(fields: Fields) -> dict[str, list[Any]]:
    """The object's lists of spans that are not empty, by their keys."""
    return {
        key: value
        for key, value in fields.items()
        if isinstance(value, list) and value and key not in _NOT_SPAN_KEYS and is_span(value[0])
        if key in SPAN_KEYS or _is_labelled(value[0])
    }


def _is_labelled(span: Any) -> bool:
    if isinstance(span, dict):
        return has_label(fields_of(span))
    return isinstance(span[2], str)


def has_offset_columns(names: Iterable[str]) -> bool:
    known = set(names)
    return not known.isdisjoint(START_KEYS) and not known.isdisjoint(END_KEYS)


class SpanColumns(NamedTuple):
    """The keys of objects that are one span each, as in a table of spans. `quote` repeats the span's words.

    A table of mentions has only their words, and no `start` and `end`.
    """

    text: str
    start: str
    end: str
    label: str
    quote: str = ""

    def texts(self, rows: Iterable[tuple[str, Fields]], context: Context) -> Iterator[AnnotatedText]:
        """Rows with the same text are one record wherever they stand, so all rows are read first."""
        found: dict[str, tuple[str, str, list[Span], SharedCells, list[str]]] = {}
        for place, row in rows:
            where, text = context.where(place), row.get(self.text)
            if not isinstance(text, str):
                text, row.fault = where, row.fault or f"{where}: expected a text, found {show(text)}."
            key = _SPACE.sub(" ", text)  # an edited row may have another kind of space, and its offsets still hold
            *_, spans, cells, faults = found.get(key) or found.setdefault(key, (place, text, [], SharedCells(), []))
            try:
                raise_faults([row.fault])
                spans += self.spans(row, where)
            except InputError as error:
                faults.append(str(error))
            cells.add(other_keys(row, {*filter(None, self), "score"}).items())
        for place, text, spans, cells, faults in found.values():
            yield AnnotatedText(place, text, spans, cells.take(), faults=faults)

    def spans(self, row: Fields, where: str) -> list[Span]:
        place = {"start": self.start, "end": self.end} if self.start else {"text": self.quote}
        span = {key: row.get(column) for key, column in {**place, "label": self.label}.items()}
        if all(cell is None or str(cell).strip() in ("", "nan", "NaN", "NA") for cell in span.values()):
            return []
        span["text"] = row.get(self.quote) if self.quote else None
        return [found._replace(where=where) for found in parse_spans([span], where)]


def find_span_columns(sample: Sequence[Fields], options: ReadOptions) -> SpanColumns | None:
    """The columns of the first rows, or None if the rows are not one span each."""
    if any(isinstance(row.get(key), list | dict) for row in sample for key in (*SPAN_KEYS, "tokens")):
        return None
    names = {name for row in sample for name in row}
    start, end, label, quote = (
        next((key for key in keys if key in names), "") for keys in (START_KEYS, END_KEYS, LABEL_KEYS, QUOTE_KEYS)
    )
    texts = ["text"] if options.text_column is not None else [key for key in (*TEXT_KEYS, "context") if key in names]
    if not (label and texts):
        return None
    # Where `sentence` stands beside `text`, the latter holds only the span's words.
    text = max(texts, key=lambda key: sum(len(str(row.get(key) or "")) for row in sample))
    if not (start or end) and options.annotated:
        words = [key for key in (*QUOTE_KEYS, "entity", "entityname", *texts) if key in names - {text, label}]
        return next((SpanColumns(text, "", "", label, key) for key in words if _are_mentions(sample, key, text)), None)
    if not (start and end):
        return None
    columns = SpanColumns(text, start, end, label)
    return columns._replace(quote=quote or next((key for row in sample for key in _quote_keys(row, columns)), ""))


def may_be_one_span(fields: Fields) -> bool:
    return has_offset_columns(fields) or any(isinstance(fields.get(key), str) for key in LABEL_KEYS)


def _are_mentions(sample: Sequence[Fields], key: str, text: str) -> bool:
    """Whether most cells of a column are a part of their row's text."""
    cells = [(row[key], str(row.get(text))) for row in sample if row.get(key) and isinstance(row[key], str)]
    return sum(words in whole and words != whole for words, whole in cells) * 2 > len(cells)


def _quote_keys(row: Fields, columns: SpanColumns) -> list[str]:
    """The other columns that hold just the words of this row's span."""
    try:
        words = {str(row.get(columns.text))[span.start : span.end] for span in columns.spans(row, "")}
    except InputError:
        return []
    others = (name for name in row if name not in columns)
    return [name for name in others if isinstance(row[name], str) and row[name] in words and not row[name].isdecimal()]
