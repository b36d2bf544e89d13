"""The source files behind a function, derived from its imports. A change to one of them makes its results stale."""

import ast
import gc
import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from fffner.storage.hashes import hash_value

_PACKAGE = Path(__file__).parent.parent
# A string such as "fffner.methods.tagger:Tagger" names something that is imported on demand.
_REFERENCE = re.compile(r"(fffner(?:\.\w+)+):\w+")


@cache
def package_files() -> dict[str, bytes]:
    """Each module and template by its path, such as "fffner/records.py".

    They are read once, so a long-lived process is judged by the code that it loaded, not by later edits.
    """
    paths = sorted([*_PACKAGE.rglob("*.py"), *_PACKAGE.rglob("templates/*.html")])
    return {f"fffner/{path.relative_to(_PACKAGE).as_posix()}": path.read_bytes() for path in paths}


@cache
def source_files(function: str) -> tuple[str, ...]:
    """The files that "module:function" can reach, with the templates that lie beside them."""
    found: set[str] = set()
    waiting = list(_files_of(function.partition(":")[0]))
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += _imported_files(file)
    folders = {f"{file.rpartition('/')[0]}/templates" for file in found}
    return tuple(file for file in package_files() if file in found or file.rpartition("/")[0] in folders)


@cache
def code_hash(function: str) -> str:
    return hash_value([(file, hashlib.sha256(package_files()[file]).hexdigest()) for file in source_files(function)])


@cache
def _imported_files(file: str) -> list[str]:
    modules = _imported_names(_parse(package_files()[file]))
    return [imported for module in modules for imported in _files_of(module)]


def _parse(source: bytes) -> ast.AST:
    """In Python 3.11, a parse fails if the garbage collector runs in it and lets another parse begin."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return ast.parse(source)
    finally:
        if was_enabled:
            gc.enable()


def _imported_names(node: ast.AST) -> Iterator[str]:
    """Imports inside functions count, and those for type checkers alone do not. Ruff forbids relative ones."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.Constant):
        if isinstance(node.value, str) and (reference := _REFERENCE.fullmatch(node.value)):
            yield reference[1]
    else:
        only_for_types = isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"
        for child in node.orelse if isinstance(node, ast.If) and only_for_types else ast.iter_child_nodes(node):
            yield from _imported_names(child)


def _files_of(name: str) -> Iterator[str]:
    """The files that Python runs to import a dotted name: its packages', and its module's."""
    parts = name.split(".")
    for length in range(1, len(parts) + 1):
        path = "/".join(parts[:length])
        yield from (file for file in (f"{path}/__init__.py", f"{path}.py") if file in package_files())
