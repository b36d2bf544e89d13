"""What a project's labelling config says: where a task has its text, and which tag takes each type."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Any, Self
from xml.etree import ElementTree

from fffner.errors import InputError
from fffner.formats.parsing.decode import without_surrogates

_VARIABLE = re.compile(r"\$([^\s$]+)")
# The key of a text that was imported from a plain file.
UNNAMED_KEY = "$undefined$"


@dataclass(frozen=True)
class LabellingConfig:
    """`labels_tags` names the `Labels` tags on the text, and `types` has the tag of each type that they list."""

    text_tag: str
    data_key: str
    labels_tags: tuple[str, ...]
    types: Mapping[str, str]
    # The present name of each type that an earlier config of the project had under another.
    renamed: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, xml: str) -> Self:
        """Raises `InputError` unless the config has `Labels` on exactly one `Text`."""
        try:
            view = ElementTree.fromstring(xml.strip())
        except (ElementTree.ParseError, ValueError) as error:
            raise InputError(f"The labelling config is not XML: {error}.") from None
        texts = {_attribute(tag, "name"): tag for tag in _tags(view, "text")}
        labels = [tag for tag in _tags(view, "labels") if _attribute(tag, "toName") in texts]
        targets = {_attribute(tag, "toName") for tag in labels}
        if len(targets) != 1:
            raise InputError(f"The labelling config needs <Labels> on one <Text>, and has them on {len(targets)}.")
        text = texts[name := targets.pop()]
        variable = _VARIABLE.fullmatch(_attribute(text, "value"))
        if not variable or _attribute(text, "valueType").lower() == "url":
            raise InputError('The labelling config\'s <Text> must show one field of the task itself, as value="$text".')
        types = {
            # Label Studio stores a label's alias in the place of its value.
            _attribute(label, "alias") or _attribute(label, "value"): _attribute(tag, "name")
            for tag in labels
            for label in _tags(tag, "label")
        }
        return cls(name, variable[1], tuple(_attribute(tag, "name") for tag in labels), types)

    def following(self, earlier: Self | None) -> Self:
        """The config with the renames that lead to it. A name that it lists again no longer counts as renamed."""
        if earlier is None:
            return self
        step = _renames(list(earlier.types), list(self.types))
        renamed = {old: step.get(new, new) for old, new in earlier.renamed.items()} | step
        return replace(self, renamed={old: new for old, new in renamed.items() if old not in self.types})

    def text_of(self, data: Mapping[str, Any]) -> str | None:
        """The text in a task's data, or None if it has none."""
        value: Any = data
        for key in [self.data_key] if self.data_key in data else self.data_key.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        value = data.get(UNNAMED_KEY) if value is None else value
        return without_surrogates(str(value)) if isinstance(value, str | int | float) else None

    def type_for(self, label: str) -> str | None:
        """The project's spelling of a type, or None if it has no such type. A config that lists none takes any."""
        if label in self.types or not self.types:
            return label
        names = {name: name for name in self.types} | {o: n for o, n in self.renamed.items() if n in self.types}
        return next((new for old, new in names.items() if _folded(old) == _folded(label)), None)


def _renames(before: list[str], after: list[str]) -> dict[str, str]:
    """Label Studio names no rename. A new name counts as one if it starts as a lost name does, or takes its place."""
    lost, gained = [name for name in before if name not in after], [name for name in after if name not in before]
    renames = {}
    for old in lost:
        alike = [
            new for new in gained if _folded(new).startswith(_folded(old)) or _folded(old).startswith(_folded(new))
        ]
        if len(alike) == 1:
            renames[old] = alike[0]
    before = [renames.get(name, name) for name in before]
    for _, start, end, new_start, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if end - start == new_end - new_start:
            pairs = zip(before[start:end], after[new_start:new_end], strict=True)
            renames |= {old: new for old, new in pairs if old in lost and new in gained and new not in before}
    return renames


def _folded(name: str) -> str:
    return name.strip().casefold()


def _tags(parent: ElementTree.Element, name: str) -> list[ElementTree.Element]:
    return [element for element in parent.iter() if element.tag.lower() == name]


def _attribute(element: ElementTree.Element, name: str) -> str:
    return next((value for key, value in element.items() if key.lower() == name.lower()), "")
