"""JSON: a record a line, an array of records, or such an array inside an object."""

import json
import re
from collections.abc import Iterator

from fffner.errors import InputError
from fffner.formats.options import UnrelatedError
from fffner.formats.parsing.fields import TEXT_KEYS, TOKEN_KEYS, plain_name
from fffner.formats.parsing.json_stream import json_values
from fffner.formats.parsing.objects import read_objects, starts_with_record
from fffner.formats.parsing.source import JSON_SUFFIXES, Match, Source
from fffner.records import Record

_OPENS_OBJECT = re.compile(r'(?:\[\s*)?\{\s*"[^"\n]*"\s*:')
_KEY = re.compile(r'"([^"\n]{1,40})"\s*:')
_OPENS_PAIR = re.compile(r'(?:\[\s*){1,2}"(?:[^"\\\n]|\\.)*+(?:"\s*,\s*(?:\{\s*"|\[\s*[\[\]])|\\?\Z)')
_RECORD_KEYS = frozenset((*TEXT_KEYS, *TOKEN_KEYS, "data", "annotations", "annotationid", "responses", "serverid"))


def recognise(source: Source) -> Match:
    head, options = source.text.head.lstrip(), source.options
    if _holds_records(head, strict=source.strict, whole=source.text.fits_in_head):
        return Match.CLEAR
    if options.text_column is not None and (source.suffix in JSON_SUFFIXES or _OPENS_OBJECT.match(head)):
        return Match.CLEAR
    opens_like_json = head.startswith(("{", "[{", "[[", "[]", "[\n", "[\r"))
    possible = source.suffix in JSON_SUFFIXES or (options.annotated and source.named and opens_like_json)
    return Match.POSSIBLE if possible else Match.NO


def read(source: Source) -> Iterator[Record]:
    """In a folder, a `.json` file with none of the usual keys and a fault before its first record is unrelated."""
    records = read_objects(json_values(source.text), source.name, source.options, source.notes)
    head = source.text.head.lstrip()
    try:
        first = next(records, None)
    except InputError as error:
        if source.named or source.suffix != ".json" or _has_record_keys(head) or _OPENS_PAIR.match(head):
            raise
        raise UnrelatedError(str(error)) from None
    if first is not None:
        yield first
        yield from records


def _holds_records(head: str, *, strict: bool, whole: bool) -> bool:
    """Whether this starts like JSON records, whole or broken. Prose that opens with some JSON does not count."""
    if _OPENS_OBJECT.match(head):
        if not _has_record_keys(head):
            return False
    elif not _OPENS_PAIR.match(head):
        return False
    if not strict:
        return True
    try:
        value, end = json.JSONDecoder().raw_decode(head)
    except json.JSONDecodeError as error:
        runs_on = not whole and (error.msg.startswith("Unterminated") or error.pos > len(head) - 12)
        return runs_on or head.partition("\n")[0].rstrip().endswith(("{", "[", "}", "]"))
    except (ValueError, RecursionError):
        return True
    rest = head[end:].lstrip()
    return starts_with_record(value) and (not rest or rest[0] == head[0])


def _has_record_keys(head: str) -> bool:
    return not _RECORD_KEYS.isdisjoint(map(plain_name, _KEY.findall(head)))
