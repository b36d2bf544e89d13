"""The rules in a model folder. They were checked before they were stored, and the manifest has the file's hash."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fffner.errors import ModelError
from fffner.model.rules import Rule
from fffner.storage.manifest import Manifest
from fffner.storage.model_files import MANIFEST, RULES


def save_rules(rules: Sequence[Rule], path: Path) -> None:
    """Write JSON Lines that `--rules` can read again. Without rules, no file is written."""
    if rules:
        lines = (json.dumps(rule.to_dict(), ensure_ascii=False) + "\n" for rule in rules)
        path.write_text("".join(lines), "utf-8", newline="\n")


def load_rules(folder: Path, manifest: Manifest) -> list[Rule]:
    rules = read_stored_rules(folder / RULES) if RULES in manifest.files else []
    if {rule.label for rule in rules} != manifest.rules.keys():
        raise ModelError(f"The model {folder} is damaged: the rules' types in {MANIFEST} do not fit {RULES}.")
    return rules


def read_stored_rules(path: Path) -> list[Rule]:
    try:
        # One call of the parser is several times as fast as one for each line.
        return list(map(_rule, json.loads(b"[%b]" % b",".join(path.read_bytes().splitlines()))))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{path} is damaged: {error}.") from None


def _rule(fields: dict[str, Any]) -> Rule:
    if "regex" in fields:
        return Rule(fields["label"], "regex", fields["regex"])
    if isinstance(pattern := fields["pattern"], str):
        return Rule(fields["label"], "phrase", pattern)
    return Rule(fields["label"], "caseless", " ".join(token["LOWER"] for token in pattern))
