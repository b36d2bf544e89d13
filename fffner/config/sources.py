"""Settings as users write them: YAML files and `key=value` flags."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from fffner.config.base import merge
from fffner.errors import ConfigError, InputError
from fffner.formats.decode import read_text

_HINTS = {"\t": "Indent with spaces, not tabs.", "\xa0": "Replace the no-break space with a plain one."}


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML file's mapping. YAML 1.2 reads `2e-5` as a number, as DVC does."""
    try:
        values = _parse(read_text(path), str(path))
    except InputError as error:
        raise ConfigError(str(error)) from error
    if not isinstance(values, dict | None):
        raise ConfigError(f"{path}: expected lines of the form 'key: value', found {str(values)[:60]!r}.")
    return values or {}


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn ["train.learning_rate=2e-5"] into {"train": {"learning_rate": 2e-05}}."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key:
            raise ConfigError(f"Expected KEY=VALUE, such as sample.epochs=20, found '{assignment}'.")
        value = _parse(text, f"The value of {key}")
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        settings = merge(settings, value)
    return settings


def _parse(text: str, where: str) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        # A key that lacks its colon is noticed on a later line; `context_mark` has the key's line.
        mark = getattr(error, "context_mark" if "expected ':'" in problem else "problem_mark", None)
        if mark is None:
            raise ConfigError(f"{where}: not YAML: {problem}.") from None
        line = "".join(text.splitlines()[mark.line : mark.line + 1])
        hint = next((f" {hint}" for character, hint in _HINTS.items() if character in line), "")
        raise ConfigError(f"{where}, line {mark.line + 1}: not YAML: {problem}, in {line[:80]!r}.{hint}") from None
