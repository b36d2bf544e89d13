"""`hf://ORG/NAME@REVISION`: the address of a model on the Hugging Face hub, where a path is expected."""

from pathlib import Path

SCHEME = "hf://"


def hub_address(path: Path) -> str | None:
    """The address as it was typed, or None for a real path. `Path` has dropped one of its two slashes."""
    return SCHEME + "/".join(path.parts[1:]) if path.parts[:1] == ("hf:",) else None
