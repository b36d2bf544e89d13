"""Records as Python literals, such as spaCy's `TRAIN_DATA = [...]`. The file is parsed, and never run."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from fffner.errors import InputError
from fffner.formats.options import FileError, UnrelatedError, show
from fffner.formats.parsing.fields import SPAN_KEYS, TAG_KEYS, fields_of
from fffner.formats.parsing.literals import literal_value, parse_python
from fffner.formats.parsing.objects import records_from_objects, starts_with_record
from fffner.formats.parsing.source import Match, Source, clear_if
from fffner.records import Record

# The syntax tree takes up to 500 bytes for each character.
MAX_PYTHON_CHARACTERS = 5_000_000

_GAP = r"(?:\s|#[^\n]*+)*+"
_NAME = r"[A-Za-z_][\w.]*+(?:[ \t]*+:[^=\n]{1,200}+)?[ \t]*+\+?="
_IMPORTS = rf"(?:{_GAP}(?:import|from) [^\n]*+)*+{_GAP}"
# A parenthesis or a single quote shows that this is not JSON.
_OPENS_LITERAL = rf"""(?:\[{_GAP})?(?:\({_GAP}['"]|[\[{{]{_GAP}')"""
_OPENS_DATA = re.compile(rf"{_IMPORTS}(?:{_NAME}{_GAP}[\[(]{_GAP}[\[({{]|{_OPENS_LITERAL})")
_ANNOTATION = re.compile(
    r"""['"](?:entities|spans|ents|ner|ner_tags|tags|labels?|annotations?)['"]\s*+:\s*+[\[({]"""
    r"""|\d,\s*+\d++,\s*+['"][A-Za-z]"""
)


def recognise(source: Source) -> Match:
    """Where the file may be plain text, only its name tells data from a page of prose about such data."""
    if source.suffix != ".py" and source.strict:
        return Match.NO
    head = source.text.head
    if source.suffix == ".py" and source.named and source.options.annotated:
        return Match.CLEAR
    return clear_if(_ANNOTATION.search(head) and (source.suffix == ".py" or _OPENS_DATA.match(head)))


def read(source: Source) -> Iterator[Record]:
    lists = [(node, items) for node in _values(_parse(source)) if (items := _records_in(node))]
    if not lists:
        raise UnrelatedError(
            f"{source.name} holds no records as Python literals, such as "
            """TRAIN_DATA = [("Tom left", {"entities": [(0, 3, "PER")]})]. Its code is never run."""
        )
    if len(lines := sorted(node.lineno for node, items in lists if items != [node])) > 1:
        source.notes.warn(f"{source.name}: the lists on lines {show(lines)[1:-1]} were all read, as one set.")
    nodes = sorted((item for _, items in lists for item in items), key=lambda node: (node.lineno, node.col_offset))
    return records_from_objects(((f"line {node.lineno}", _record(node, source)) for node in nodes), source)


def _parse(source: Source) -> ast.AST:
    text = source.text.whole()
    if len(text) > MAX_PYTHON_CHARACTERS:
        raise FileError(
            f"{source.name} is over the limit of {MAX_PYTHON_CHARACTERS:,} characters for Python. "
            "Split it, or save its records as JSON Lines."
        )
    try:
        return parse_python(text.lstrip(" \t"), "exec")
    except SyntaxError as error:
        raise InputError(f"{source.name}, line {error.lineno or 1}: not valid Python: {error.msg}.") from None


def _values(tree: ast.AST) -> Iterator[ast.expr]:
    """Each value that is assigned, returned, appended, or stands alone, at any depth of the code."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.Expr) and node.value:
            waiting = [node.value]
            while waiting:
                match waiting.pop():
                    case ast.BinOp(left=left, op=ast.Add(), right=right):
                        waiting += left, right
                    case ast.Call(func=ast.Attribute(attr="append" | "extend"), args=arguments):
                        waiting += arguments
                    case ast.Dict(values=inner) as value if not _is_record(value):
                        waiting += inner
                    case value:
                        yield value


def _records_in(node: ast.expr) -> list[ast.expr]:
    """The node itself if it is an annotated record, or its items if one of them is."""
    if _is_record(node):
        return [node]
    return node.elts if isinstance(node, ast.List | ast.Tuple) and any(map(_is_record, node.elts)) else []


def _is_record(node: ast.expr) -> bool:
    """Whether it has the outline of an annotated record, even if a part of it is computed."""
    match node:
        case ast.Tuple(elts=[text, spans]) | ast.List(elts=[text, spans]) if _outline(text) == "":
            has_spans = isinstance(spans, ast.List) and all(
                isinstance(_outline(span), list | dict) for span in spans.elts
            )
            return has_spans or _has_annotations(_outline(spans))
        case ast.Dict():
            return _has_annotations(outline := _outline(node)) and starts_with_record(outline)
    return False


def _outline(node: ast.expr) -> Any:
    """An empty value of the node's kind, or None. A dict keeps its keys, with the outlines of strings and lists."""
    if isinstance(node, ast.Dict):
        pairs = (
            (key.value, value)
            for key, value in zip(node.keys, node.values, strict=True)
            if isinstance(key, ast.Constant)
        )
        return {str(key): None if isinstance(value, ast.Dict) else _outline(value) for key, value in pairs}
    is_string = isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))
    return "" if is_string else [] if isinstance(node, ast.List | ast.Tuple) else None


def _has_annotations(outline: Any) -> bool:
    return isinstance(outline, dict) and not fields_of(outline).keys().isdisjoint((*SPAN_KEYS, *TAG_KEYS))


def _record(node: ast.expr, source: Source) -> Any:
    try:
        return literal_value(node)
    except ValueError:
        return InputError(
            f"{source.name}, line {node.lineno}: the record is not a plain literal, and code is never run. "
            "Write its values out."
        )
