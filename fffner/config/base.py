"""Typed settings, and how they are read from YAML files and `key=value` flags. An unknown key is an error."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from fffner.errors import ConfigError, InputError
from fffner.formats.parsing.source import read_text

_HINTS = {"\t": "Indent with spaces, not tabs.", "\xa0": "Replace the no-break space with a plain one."}


class Settings(BaseModel):
    """The base class of every group of settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        """Refuse unknown keys, and let a null stand for the default."""
        if not isinstance(values, Mapping):
            return values
        for key in values:
            if key not in cls.model_fields:
                known = list(cls.model_fields)
                for name, field in cls.model_fields.items():  # The key may belong in one of the sections.
                    known += (f"{name}.{inner}" for inner in getattr(field.annotation, "model_fields", ()))
                raise ValueError(unknown("key", str(key), known))
        return {key: value for key, value in values.items() if value is not None}

    @classmethod
    def parse(cls, values: Any, where: str) -> Self:
        """Validate `values`; `where` names their origin in the error."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise ConfigError(f"{where}: " + " ".join(dict.fromkeys(map(_describe, error.errors())))) from None


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """A message for a name that is not among the known ones."""
    names = {name.lower(): name for name in known}
    if nearest := get_close_matches(name.lower(), names, n=1):
        return f"Unknown {kind} '{name}'. Did you mean '{names[nearest[0]]}'?"
    return f"Unknown {kind} '{name}'. " + (f"Expected one of: {', '.join(names.values())}." if names else "None fits.")


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, section by section. A null changes nothing."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = merge(merged[key], value)
        elif value is not None or key not in merged:
            merged[key] = value
    return merged


def given_keys(values: Mapping[str, Any]) -> list[str]:
    """Each `section.key` that has a value in a method's settings. A null stands for the default, and is left out."""
    sections = ((name, section) for name, section in values.items() if isinstance(section, Mapping))
    return [f"{name}.{key}" for name, section in sections for key, value in section.items() if value is not None]


def _describe(error: Any) -> str:
    """One of pydantic's errors as a sentence that names the key."""
    key = ".".join(part for part in map(str, error["loc"]) if "[" not in part and not part.startswith("constrained-"))
    if error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    else:
        message = f"{error['msg']}, found {str(error['input'])[:80]!r}."
    return f"in '{key}': {message}" if key else message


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
    from ruamel.yaml import YAML, YAMLError  # slow to import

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
