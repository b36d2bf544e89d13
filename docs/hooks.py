"""A MkDocs hook that fills in the command reference and the changelog."""

from pathlib import Path
from typing import Any

import typer
from typer.main import get_command

from fffner.cli import app

CHANGELOG = Path(__file__).parent.parent / "CHANGELOG.md"


def command_reference() -> str:
    """A section for each command, with the text that `--help` prints."""
    group = get_command(app)
    parent = typer.Context(group, info_name="fffner", terminal_width=90)
    sections = [f"```text\n{group.get_help(parent)}\n```"]
    for name, command in group.commands.items():
        if not command.hidden:
            text = command.get_help(typer.Context(command, info_name=name, parent=parent))
            sections.append(f"## {name}\n\n```text\n{text}\n```")
    return "\n\n".join(sections)


def changelog() -> str:
    """CHANGELOG.md without its title, and with its links relative to docs/."""
    return CHANGELOG.read_text("utf-8").partition("\n")[2].replace("](docs/", "](")


def on_page_markdown(markdown: str, **_: Any) -> str:
    for marker, generate in {"<!-- commands -->": command_reference, "<!-- changelog -->": changelog}.items():
        if marker in markdown:
            markdown = markdown.replace(marker, generate())
    return markdown
