"""JSON: a record on each line, an array of records, or such an array inside an object. Also SageMaker's manifests."""

import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from fffner.errors import InputError
from fffner.formats.options import MAX_JSON_DEPTH, MAX_RECORD_CHARACTERS, FileError, UnrelatedError, show, too_large
from fffner.formats.parsing.fields import TEXT_KEYS, TOKEN_KEYS, json_value, plain_name
from fffner.formats.parsing.objects import records_from_objects, starts_with_record
from fffner.formats.parsing.source import JSON_SUFFIXES, Match, Source, TextFile, clear_if
from fffner.formats.parsing.spans import AnnotatedText, OffsetReader
from fffner.records import Record

_OPENS_OBJECT = re.compile(r'(?:\[\s*)?\{\s*"[^"\n]*"\s*:')
_KEY = re.compile(r'"([^"\n]{1,40})"\s*:')
_OPENS_PAIR = re.compile(r'(?:\[\s*){1,2}"(?:[^"\\\n]|\\.)*+(?:"\s*,\s*(?:\{\s*"|\[\s*[\[\]])|\\?\Z)')
_RECORD_KEYS = frozenset((*TEXT_KEYS, *TOKEN_KEYS, "data", "annotations", "annotationid", "responses", "serverid"))

_SOURCE_KEY = re.compile(r'"source(?:-ref)?"\s*:\s*"')
_JOB = re.compile(r'groundtruth\\?/text-span|"annotations"\s*:\s*\{\s*"(?:labels|entities)"\s*:')
_ONLY_SOURCE = re.compile(r'\{\s*"source"\s*:\s*"(?:[^"\\\n]|\\.)*+"\s*\}\s*\{')

_SPACE = re.compile(r"[ \t\r\n\ufeff\x1a]*")
# A pair of a text and its entities, or a stray line such as "[INFO] done".
_OPENS_OTHER_ARRAY = re.compile(r'\[\s*(?:"|(?!null)[A-Za-z])')
_LINE_GOES_ON = re.compile(r"[ \t]*+[^\s{\[\ufeff\x1a]")
_COMMENTS = ("//", "/*", "#")
_WINDOW = 1 << 16
_LONGEST_LITERAL = 12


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
    """In a folder, a `.json` file is unrelated if it has none of the usual keys and fails before its first record."""
    records, head = records_from_objects(json_values(source.text), source), source.text.head.lstrip()
    if source.named or source.suffix != ".json" or _has_record_keys(head) or _OPENS_PAIR.match(head):
        return records
    faults, source.faults = source.faults, None
    try:
        return chain(list(islice(records, 1)), records)
    except InputError as error:
        raise UnrelatedError(str(error)) from None
    finally:
        source.faults = faults


def _holds_records(head: str, *, strict: bool, whole: bool) -> bool:
    """Whether this starts like JSON records, whole or broken. Prose that opens with some JSON does not count."""
    if not (_has_record_keys(head) if _OPENS_OBJECT.match(head) else _OPENS_PAIR.match(head)):
        return False
    if not strict:
        return True
    try:
        value, end = json.JSONDecoder().raw_decode(head)
    except json.JSONDecodeError as error:
        return (not whole and _is_cut_short(error)) or head.partition("\n")[0].rstrip().endswith(("{", "[", "}", "]"))
    except (ValueError, RecursionError):
        return True
    rest = head[end:].lstrip()
    return starts_with_record(value) and (not rest or rest[0] == head[0])


def _has_record_keys(head: str) -> bool:
    return not _RECORD_KEYS.isdisjoint(map(plain_name, _KEY.findall(head)))


def recognise_sagemaker(source: Source) -> Match:
    head = source.text.head.lstrip()
    if not (head.startswith(("{", "[")) and _SOURCE_KEY.search(head)) or source.options.text_column is not None:
        return Match.NO
    has_job = _JOB.search(head) and ('"startOffset"' in head or '-metadata"' in head) and '"text":' not in head
    return clear_if(has_job or source.suffix == ".manifest" or _ONLY_SOURCE.match(head))


def read_sagemaker(source: Source) -> Iterator[Record]:
    """A Ground Truth manifest has the text under `source`, and the spans under a key that is named after the job."""
    return OffsetReader(source).parsed_records(json_values(source.text), lambda line: _manifest_line(*line, source))


def _manifest_line(place: str, line: Any, source: Source) -> AnnotatedText:
    where = source.where(place)
    if isinstance(line, InputError):
        raise line
    if isinstance(line, dict) and "source-ref" in line:
        raise InputError(
            f"{where}: the line holds only a reference to a file, {show(line['source-ref'])}, and not its text. "
            "Put the file's text under 'source'."
        )
    if not isinstance(line, dict) or not isinstance(line.get("source"), str):
        raise InputError(f"{where}: expected an object with a text under 'source', found {show(line)}.")
    jobs = {key: entities for key, value in line.items() if (entities := _job_entities(value)) is not None}
    own = {"source", *jobs, *(f"{job}-metadata" for job in jobs)}
    meta = json_value({key: value for key, value in line.items() if key not in own})
    if not jobs:
        return AnnotatedText(place, line["source"], [], meta, "SageMaker lines that no job has labelled")
    # A job that adjusts another's labels adds its key after that one's.
    *earlier, latest = jobs
    if any(jobs[job] != jobs[latest] for job in earlier):
        source.notes.warn(f"{where}: its {len(jobs)} jobs disagree. The last, {show(latest)}, counts.")
    return AnnotatedText(place, line["source"], jobs[latest], meta)


def _job_entities(job: Any) -> list[Any] | None:
    annotations = job.get("annotations") if isinstance(job, dict) else None
    entities = annotations.get("entities") if isinstance(annotations, dict) else None
    return entities if isinstance(entities, list) else None


def json_values(file: TextFile) -> Iterator[tuple[str, Any]]:
    """Stream each top-level value with its line, or each item of a top-level array with its number.

    A value that is not valid JSON comes as its `InputError`, if the lines show where the next one starts.
    """
    scanner, count = _Scanner(file), 0
    while scanner.peek():
        if not scanner.opens_records():
            place = f"line {scanner.line}"
            yield place, scanner.value_or_error(place, in_array=False)
            continue
        scanner.advance(1)
        while scanner.peek() != "]":
            count += 1
            yield f"record {count}", (value := scanner.value_or_error(f"record {count}", in_array=True))
            if (after := scanner.peek()) == ",":
                scanner.advance(1)
            elif isinstance(value, InputError):
                if not after:
                    return
            elif after != "]":
                found = show(after) if after else "the end of the file"
                raise InputError(
                    f"{file.name}, record {count}: not valid JSON: "
                    f"expected ',' or ']' after it, found {found} on line {scanner.line}."
                )
        scanner.advance(1)


class _Scanner:
    """A window on the file that grows to hold one value."""

    def __init__(self, file: TextFile) -> None:
        self._name, self._chunks = file.name, file.chunks()
        self._decoder = json.JSONDecoder(object_pairs_hook=_unique_keys)
        self._buffer, self._position = "", 0
        self._put_back: deque[str] = deque()
        self._indent: int | None = 0  # None if more than white space stands before the position on its line
        self.line = 1

    def advance(self, count: int) -> None:
        passed = self._buffer[self._position : self._position + count]
        _, line_end, last = passed.rpartition("\n")
        indent = 0 if line_end else self._indent
        self._indent = None if indent is None or last.strip() else indent + len(last)
        self.line += passed.count("\n")
        self._position += count

    def peek(self) -> str:
        """Skip white space and give the next character, or nothing at the end."""
        while True:
            if space := _SPACE.match(self._buffer, self._position):
                self.advance(len(space[0]))
            if self._position < len(self._buffer) or not self._grow():
                return self._buffer[self._position : self._position + 1]

    def opens_records(self) -> bool:
        """Whether an array of records starts here, and not a single pair of a text and its entities."""
        if self.peek() != "[":
            return False
        if len(self._buffer) - self._position < 1024:
            self._grow()
        return not _OPENS_OTHER_ARRAY.match(self._buffer, self._position)

    def value_or_error(self, place: str, *, in_array: bool) -> Any:
        where = f"{self._name}, {place}"
        try:
            return self._value(where, in_array=in_array)
        except FileError:
            raise
        except InputError as error:
            if not self._pass_bad_value(where, in_array=in_array):
                raise
            return error

    def _pass_bad_value(self, where: str, *, in_array: bool) -> bool:
        """Go to the next line or, if the value has several, to the next that opens one at the same indentation."""
        indent, opener = self._indent, self.peek()
        if in_array and (indent is None or not opener):
            return False
        # Describing an error takes as long as the buffer is, so a buffer that has grown is cut down again.
        rest = range(self._position + _WINDOW, len(self._buffer), _WINDOW)
        self._put_back.extendleft(self._buffer[start : start + _WINDOW] for start in reversed(rest))
        self._buffer, self._position = self._buffer[self._position : self._position + _WINDOW], 0
        first_line = self._pass_line(where).rstrip()
        opening = first_line.partition(":")[0]
        if in_array and ((not indent and first_line == opener) or opening in first_line[len(opening) :]):
            return False  # nothing tells the next record from a part of this one
        if in_array or first_line.endswith(("{", "[")):
            starts = "{[" if opener == "[" else "{[]"
            while (found := self.peek()) and not (self._indent == indent and found in starts):
                if in_array and (self._indent or 0) < (indent or 0):
                    return found == "]"
                self._pass_line(where)
        return True

    def _pass_line(self, where: str) -> str:
        while not (end := self._buffer.find("\n", self._position) + 1) and self._grow():
            if len(self._buffer) > 2 * MAX_RECORD_CHARACTERS:
                raise too_large(where)
        line = self._buffer[self._position : end or None]
        self.advance(len(line))
        return line

    def _value(self, where: str, *, in_array: bool) -> Any:
        too_deep = f"{where}: the JSON is nested deeper than the limit of {MAX_JSON_DEPTH} levels."
        while True:
            try:
                value, end = self._decoder.raw_decode(self._buffer, self._position)
                break
            except RecursionError:
                raise FileError(too_deep) from None
            except json.JSONDecodeError as error:
                cut_short = _is_cut_short(error)
                if cut_short and len(self._buffer) - self._position > MAX_RECORD_CHARACTERS:
                    raise too_large(where) from None
                if not (cut_short and self._grow()):
                    raise InputError(f"{where}: not valid JSON: {self._describe(error)}") from None
            except ValueError as error:
                raise InputError(f"{where}: not valid JSON: {str(error).partition(';')[0]}.") from None
        if end - self._position > MAX_RECORD_CHARACTERS:
            raise too_large(where)
        if isinstance(value, list | dict) and _too_deep(value):
            raise FileError(too_deep)
        if not in_array and (more := _LINE_GOES_ON.match(self._buffer, end)):
            found = self._buffer[more.end() - 1 : more.end() + 30].partition("\n")[0]
            hint = "JSON allows no comments," if found.startswith(_COMMENTS) else "expected the end of the line,"
            raise InputError(f"{where}: not valid JSON: {hint} found {show(found)}.")
        self.advance(end - self._position)
        return value

    def _describe(self, error: json.JSONDecodeError) -> str:
        rest = self._buffer[error.pos : error.pos + 30]
        if error.msg.startswith("Unterminated") or not rest.strip():
            last = self.line + self._buffer.rstrip().count("\n", self._position)
            return f"the file ends in the middle of this record, on line {last}."
        if rest.startswith(_COMMENTS):
            return f"JSON allows no comments, found {show(rest)}."
        if rest[0] in "]}" and self._buffer[self._position : error.pos].rstrip().endswith(","):
            return f"JSON allows no comma before {show(rest)}."
        line = self.line + self._buffer.count("\n", self._position, error.pos)
        fault = error.msg.removesuffix(" at")
        return f"{fault[0].lower()}{fault[1:]} at {show(rest)}" + (f" on line {line}." if line > self.line else ".")

    def _grow(self) -> bool:
        """At least double what is left of the buffer, so that a long value is parsed only a few times."""
        rest = self._buffer[self._position :]
        added, size = [], 0
        while (chunk := self._put_back.popleft() if self._put_back else next(self._chunks, None)) is not None:
            added.append(chunk)
            size += len(chunk)
            if size > len(rest) or size + len(rest) > MAX_RECORD_CHARACTERS:
                break
        if size:
            self._buffer, self._position = "".join([rest, *added]), 0
        return size > 0


def _is_cut_short(error: json.JSONDecodeError) -> bool:
    """Whether the error may go away once more of the file is read."""
    return error.msg.startswith("Unterminated") or error.pos + _LONGEST_LITERAL > len(error.doc)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for key, value in pairs:
            if fields[key] != value:
                raise ValueError(f"the key {show(key)} occurs twice")
    return fields


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_JSON_DEPTH):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for group in children for child in group if isinstance(child, list | dict)]
        if not level:
            return False
    return True
