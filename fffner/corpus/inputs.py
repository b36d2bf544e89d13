"""The files of a corpus, and the names that they have in the output folder."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fffner.corpus.outputs import STATE
from fffner.errors import OutputError
from fffner.formats import Notes, ReadOptions
from fffner.formats.parsing.source import PARTNER_SUFFIXES, partner
from fffner.formats.reading import read_each
from fffner.storage.files import real_path


class InputFile(NamedTuple):
    """A corpus can have millions of these, so they hold strings and not paths.

    Attributes:
        name: The relative path that its output's name starts with.
        size: Its bytes, which stand for the time that it will take.
        named: Whether the user named it. A file that was only found in a folder is passed over if it is unrelated.
    """

    path: str
    name: str
    size: int
    named: bool

    def paths(self) -> list[Path]:
        """The file, and the one beside it that is read with it, such as the text of brat's annotations."""
        path = Path(self.path)
        other = (suffix := PARTNER_SUFFIXES.get(path.suffix.lower())) and partner(path, suffix)
        return [path, other] if other else [path]


def list_inputs(sources: Sequence[Path], output: Path, reading: ReadOptions, notes: Notes) -> list[InputFile]:
    """Every file that is named or lies below a named folder, except for those in `output` or another folder of results.

    Raises:
        OutputError: Results would be written among the inputs.
    """
    target, files = real_path(output), dict[str, InputFile]()
    sources = [source for source in sources if real_path(source) != target or len(sources) == 1]
    if output.is_dir() and not (output / STATE).is_dir() and any(output.glob("[!.]*")):
        # Leaving out a folder of the user's would skip its documents.
        around = [source for source in sources if target.is_relative_to(real_path(source))]
    else:
        around = [source for source in sources if real_path(source) == target]
    if around:
        raise _among_inputs(output, around[0])
    for source, top in zip(sources, _top_names(sources), strict=True):
        is_folder, real = source.is_dir(), real_path(source)
        is_within_output = is_folder and real.is_relative_to(target)
        for path in _files_below(source, target, reading, notes) if is_folder else [source]:
            name = top / path.relative_to(source)
            if is_within_output and (target / name).is_relative_to(real):
                raise _among_inputs(output, source)
            files.setdefault(key := name.as_posix(), InputFile(str(path), key, _size(path), not is_folder))
    return list(files.values())


def _top_names(sources: Sequence[Path]) -> list[Path]:
    """One folder is the top itself. Other inputs keep their names, and their folders' too if two names are the same."""
    paths = [Path(os.path.abspath(source)) for source in sources]  # noqa: PTH100, since a link keeps its own name
    if len(paths) == 1 and paths[0].is_dir():
        return [Path()]
    if len({path.name.casefold() for path in paths}) == len(set(paths)):
        return [Path(path.name) for path in paths]
    above = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(above) for path in paths]


def _files_below(source: Path, target: Path, reading: ReadOptions, notes: Notes) -> Iterator[Path]:
    @cache
    def holds_results(folder: Path) -> bool:
        if folder == source:
            return False
        if holds_results(folder.parent) or real_path(folder) == target:
            return True
        if is_marked := (folder / STATE).is_dir():
            notes.warn(f"{folder} holds the results of an earlier prediction, so it is not read.")
        return is_marked

    with notes.failures.collecting():
        found = read_each(source, reading, notes, notes.failures)
        yield from (path for path, _ in found if not holds_results(path.parent))


def _size(path: Path) -> int:
    with suppress(OSError):  # reading reports it
        return path.stat().st_size
    return 0


def _among_inputs(output: Path, source: Path) -> OutputError:
    return OutputError(f"Results in {output} would lie among the inputs in {source}. Choose a new folder.")
