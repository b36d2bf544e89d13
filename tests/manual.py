"""Reads the code blocks and the commands out of the manual's pages."""

import re
import shlex
from typing import NamedTuple

from tiny import ROOT

PAGES = ["README.md", *sorted(path.relative_to(ROOT).as_posix() for path in (ROOT / "docs").rglob("*.md"))]
_FENCE = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    title: str
    code: str


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page):
    return [Block(*found) for found in _FENCE.findall(text_of(page))]


def inline_code(page):
    return [" ".join(code.split()) for code in re.findall(r"`([^`]+)`", _FENCE.sub("", text_of(page)))]


def commands(block):
    """The words of each command in a shell block, without the variables that are set before it."""
    code = block.code.replace("\\\n", " ")
    lines = {"sh": code.splitlines(), "console": re.findall(r"(?m)^\$ (.*)", code)}.get(block.language, [])
    for line in lines:
        for command in line.split(" && "):
            if words := shlex.split(re.sub(r"^\s*([A-Z_]+=\S* +)*", "", command), comments=True):
                yield words
