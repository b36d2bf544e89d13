"""Rasa's training data in YAML. Each example of an intent is a record, without its markup."""

import json
import re
from collections.abc import Iterator
from typing import Any

from fffner.errors import InputError
from fffner.formats.options import UnrelatedError, show
from fffner.formats.parsing.fields import json_value
from fffner.formats.parsing.source import Match, Source, clear_if
from fffner.formats.parsing.spans import AnnotatedText, OffsetReader
from fffner.records import Record

_NLU_KEY = re.compile(r"^nlu:[ \t]*+(?:#.*)?$", re.MULTILINE)
_ITEM = re.compile(r"^[ \t]*+-[ \t]++(?:intent|synonym|lookup|regex|examples):", re.MULTILINE)
# The words in brackets, and then a type with an optional value, or the start of JSON.
_MARKUP = re.compile(r"\[([^\[\]]++)\](?:\(([^:()]++)(?::[^()]*+)?\)|(?=\{|\[\s*+\{))")


def recognise(source: Source) -> Match:
    head = source.text.head.replace("\r", "\n")
    is_named = source.suffix in (".yml", ".yaml") or not source.strict
    return clear_if(
        _NLU_KEY.search(head)
        and _ITEM.search(head)
        and "```" not in head
        and (is_named or head.startswith(("version:", "nlu:")))
    )


def read(source: Source) -> Iterator[Record]:
    reader, seen = OffsetReader(source), set()
    for item in _items(_entry(_parse(source), "nlu")):
        intent, examples = _entry(item, "intent"), _entry(item, "examples")
        if intent is None or examples is None:
            continue
        for number, node, example in _examples(examples, source.name):
            # An alias repeats a node, so a small file could expand into a huge one.
            if (number, id(node)) in seen:
                source.notes.dropped["Rasa examples that a YAML alias repeats"] += 1
                break
            seen.add((number, id(node)))
            with source.one_record():
                if isinstance(example, InputError):
                    raise example
                text, spans = _without_markup(example.strip(), f"{source.name}, line {number}")
                meta = {"intent": json_value(intent.value)} if isinstance(intent.value, str) else {}
                yield from reader.records([AnnotatedText(f"line {number}", text, spans, meta)])
    if not seen:
        raise UnrelatedError(f"{source.name} holds no examples of a Rasa intent under the key 'nlu'.")


def _parse(source: Source) -> Any:
    """The YAML's nodes, which know their lines, and keep every value as it is written."""
    from ruamel.yaml import YAML, YAMLError  # slow to import

    try:
        return YAML(typ="base").compose(source.text.whole())
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise InputError(f"{source.name}, line {mark.line + 1 if mark else 1}: not valid YAML: {problem}.") from None
    except RecursionError:
        raise InputError(f"{source.name}: the YAML is nested too deeply.") from None


def _entry(node: Any, key: str) -> Any:
    pairs = node.value if node is not None and node.id == "mapping" else []
    return next((value for name, value in pairs if name.value == key), None)


def _items(node: Any) -> list[Any]:
    return node.value if node is not None and node.id == "sequence" else []


def _examples(node: Any, name: str) -> Iterator[tuple[int, Any, str | InputError]]:
    """Each example, or the error of a bad one, with its line and its node."""
    if node.id == "scalar":
        first = node.start_mark.line + (2 if node.style == "|" else 1)
        for number, line in enumerate(node.value.split("\n"), first):
            if line.lstrip().startswith("-"):
                yield number, node, line.lstrip()[1:]
            elif line.strip() and not line.lstrip().startswith("#"):
                fault = f"{name}, line {number}: expected an example that starts with '- ', found {show(line)}."
                yield number, node, InputError(fault)
        return
    for item in _items(node) if node.id == "sequence" else [node]:
        text = item if item.id == "scalar" else _entry(item, "text")
        if text is None or text.id != "scalar":
            number = item.start_mark.line + 1
            yield number, item, InputError(f"{name}, line {number}: expected an example with a 'text'.")
        else:
            yield text.start_mark.line + 1, text, text.value


def _without_markup(example: str, where: str) -> tuple[str, list[dict[str, Any]]]:
    parts: list[str] = []
    spans = []
    position = length = 0
    while match := _MARKUP.search(example, position):
        before, words = example[position : match.start()], match[1]
        labels, position = ([match[2]], match.end()) if match[2] else _json_labels(example, match.end(), where)
        parts += [before, words]
        length += len(before) + len(words)
        spans += [{"start": length - len(words), "end": length, "label": label, "text": words} for label in labels]
    return "".join([*parts, example[position:]]), spans


def _json_labels(example: str, start: int, where: str) -> tuple[list[Any], int]:
    """The types in the JSON object, or list of objects, at `start`, and where it ends."""
    try:
        value, end = json.JSONDecoder().raw_decode(example, start)
    except (ValueError, RecursionError):
        raise InputError(
            f'{where}: expected JSON such as {{"entity": "city"}} after the brackets, found {show(example[start:])}.'
        ) from None
    items = value if isinstance(value, list) else [value]
    return [item.get("entity") if isinstance(item, dict) else None for item in items], end
