"""The `redact` command: which file goes where, and what the user is told."""

import gzip
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, BadParameter, Option

import fffner
from fffner.cli import options
from fffner.cli.outputs import Inputs, file_output, folder_output
from fffner.errors import InputError, OutputError
from fffner.formats import Notes, ReadOptions, logged_notes
from fffner.formats.options import UnrelatedError
from fffner.formats.parsing.source import PROSE_SUFFIXES, open_bytes, open_source
from fffner.formats.reading import checked_options, files_below, standard_input
from fffner.formats.writing import write_parts
from fffner.progress import counted, without_progress
from fffner.storage.files import writing_to

if TYPE_CHECKING:
    from fffner.formats.copies import Copy
    from fffner.model.model import Model
    from fffner.text.redaction import Redactor, Style
    from fffner.text.repeats import Form

logger = logging.getLogger(__name__)

# What a file with such an extension is expected to hold. No copy is of the kind None.
_KINDS = {
    **dict.fromkeys((".pdf", ".docx", ".doc", ".xls")),
    **dict.fromkeys((".html", ".htm", ".eml"), "text"),
    **dict.fromkeys((".csv", ".tsv"), "table"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    ".xlsx": "xlsx",
    ".parquet": "parquet",
}
_QUOTED_TEXT = re.compile(r"""(?<=[ (\[{])(?:'(?=[^']*\w)(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")""")


class _Style(StrEnum):
    TYPE = "type"
    NUMBER = "number"
    MASK = "mask"


class _Input(NamedTuple):
    """`path` is None for standard input. `name` is the path of its copy within an output folder."""

    path: Path | None
    name: Path
    named: bool

    @property
    def where(self) -> str:
        return str(self.path or "standard input")


def redact(
    model: options.ModelFolder,
    sources: Annotated[list[str], Argument(metavar="INPUT", help="Files or folders, or `-` for standard input.")],
    output: Annotated[
        str | None,
        Option("--output", "-o", help="The file to write, or the folder for several. Default: standard output."),
    ] = None,
    style: Annotated[_Style, Option(help="Write `<PER>`, `<PER_1>`, or `*` for each character.")] = _Style.TYPE,
    types: Annotated[
        list[str] | None, Option("--type", metavar="TYPE", help="Remove only this type. Repeatable. Default: all.")
    ] = None,
    threshold: Annotated[
        list[str] | None,
        Option(metavar="[TYPE=]NUMBER", help="The lowest score to remove. Repeatable. Default: at most 0.02."),
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option("--text-column", "--column", help="Redact only this column or JSON key. Repeatable. Default: all."),
    ] = None,
    lines: Annotated[bool, Option("--lines", help="Let the model read each line of plain text by itself.")] = False,
    as_text: Annotated[bool, Option("--as-text", help="Redact the input as plain text, whatever it is.")] = False,
    input_format: Annotated[str | None, Option("--from", help="The input's format. Default: detected.")] = None,
    encoding: Annotated[str | None, Option(help="The input's encoding. Default: detected.")] = None,
    skip_bad: Annotated[bool, Option("--skip-bad", help="Only warn of files that cannot be read.")] = False,
    device: options.Device = None,
) -> None:
    """Write copies of files with their entities replaced.

    A name that is found once is removed from all of its file, with its initials and a person's surname alone. Text and
    tables keep their form. PDF, Word, HTML and mail come out as text. No model finds every name, so check the copies.

    Examples:

        echo "Ida Berg left Oslo." | fffner redact model -

        fffner redact model tickets.csv --style number -o shared.csv
    """
    from fffner.model.redacting import redaction_thresholds

    if missing := [source for source in sources if source != "-" and not Path(source).exists()]:
        raise InputError(f"{missing[0][:200]} does not exist. For text itself: echo 'TEXT' | fffner redact MODEL -")
    several = len(sources) > 1 or Path(sources[0]).is_dir()
    if several and not output:
        raise BadParameter("a folder or several inputs need -o FOLDER")
    given = options.parse_thresholds(threshold)
    reading = checked_options(
        ReadOptions(lines=lines, annotated=False, as_text=as_text, format=input_format, encoding=encoding)
    )
    with logged_notes() as notes:
        notes.skip_bad = skip_bad
        loaded = fffner.load(model, device=device)
        job = _Job(loaded, redaction_thresholds(loaded, given, types), style.value, reading, columns or [], notes)
        inputs = list(_inputs(sources, notes))
        if output and (several or output.endswith("/") or os.path.isdir(output)):  # noqa: PTH112
            job.write_folder(inputs, folder_output(Path(output), [*sources, model]))
        else:
            job.write_file(inputs[0], Path(output) if output else None, [*sources, model])
        if not (job.summary.files or notes.failures.count):
            raise InputError(" ".join([f"{sources[0]} holds no text, table or document.", *notes.messages()]))
        notes.warnings[:] = map(_without_quotes, notes.warnings)
        notes.failures.messages[:] = map(_without_quotes, notes.failures.messages)
        job.summary.log()


def _inputs(sources: list[str], notes: Notes) -> Iterator[_Input]:
    for source in sources:
        path = Path(source)
        if source == "-":
            yield _Input(None, Path("standard-input"), True)
        elif path.is_dir():
            top = Path(path.resolve().name if len(sources) > 1 else "")
            for file in files_below(path, notes, notes.failures):
                yield _Input(file, top / file.relative_to(path), False)
        else:
            yield _Input(path, Path(path.name), True)


class _Summary:
    """What was replaced in all files, and the file names that could give a removed name away."""

    def __init__(self) -> None:
        self.files = 0
        self._counts: Counter[str] = Counter()
        self._names: list[Path] = []
        self._telling: set[Path] = set()
        self._forms: set[Form] = set()

    def add(self, names: list[Path], redactor: "Redactor") -> None:
        from fffner.text.repeats import Case

        self.files += 1
        self._counts += redactor.counts
        self._names += names
        self._telling.update(_holding_names(names, redactor.forms))
        # Initials say something only beside the file that has the name.
        self._forms.update(form for form in redactor.forms if form.case < Case.UPPER)

    def log(self) -> None:
        total = self._counts.total()
        types = ", ".join(f"{count:,} {label}" for label, count in self._counts.most_common())
        replaced = f"{total:,} {'mention' if total == 1 else 'mentions'}"
        files = f"{self.files:,} {'file' if self.files == 1 else 'files'}"
        logger.info("Replaced %s in %s%s.", replaced, files, f": {types}" if types else "")
        for name in sorted(self._telling.union(_holding_names(self._names, self._forms))):
            logger.warning("The file name %s holds a name that was removed. Rename it before you share it.", name)


@dataclass
class _Job:
    model: "Model"
    thresholds: dict[str, float]
    style: "Style"
    reading: ReadOptions
    columns: list[str]
    notes: Notes
    summary: _Summary = field(default_factory=_Summary)

    def write_file(self, item: _Input, output: Path | None, inputs: Inputs) -> None:
        with file_output(output, inputs) as path:
            try:
                copy = self._read(item)
            except InputError as error:
                raise InputError(_without_quotes(str(error))) from None
            _check_extension(output, copy)
            content = self._redacted(item, copy, [Path(name.name) for name in (item.path, output) if name])
            if path and output:
                _write(content, path, output)
            else:
                write_parts([content.decode()], "text", None)

    def write_folder(self, items: list[_Input], in_folder: Callable[[Path], AbstractContextManager[Path]]) -> None:
        """A file that cannot be read gets no copy, and does not stop the others."""
        written: set[Path] = set()
        for item in counted("Redacting", items, len(items)) if len(items) > 1 else items:
            with self.notes.failures.collecting(), without_progress() if len(items) > 1 else nullcontext():
                try:
                    copy = self._read(item)
                except UnrelatedError:
                    if item.named:
                        raise
                    self.notes.pass_over(item.where)
                    continue
                if (name := _copy_name(item.name, copy)) in written:
                    raise OutputError(f"Two inputs would both be written as {name}. Give them different folders.")
                written.add(name)
                with in_folder(name) as path:
                    _write(self._redacted(item, copy, [name]), path, name)

    def _read(self, item: _Input) -> "Copy":
        from fffner.formats.copies import copy_of

        # Standard input has no extension, so a named column is what shows that it is a table.
        reading = replace(self.reading, text_column=self.columns[0] if self.columns and not item.path else None)
        with (
            open_bytes(item.path) if item.path else nullcontext(standard_input()) as stream,
            open_source(stream, item.where, item.path, reading, self.notes, named=item.named) as source,
        ):
            return copy_of(source, self.columns)

    def _redacted(self, item: _Input, copy: "Copy", file_names: list[Path]) -> bytes:
        from fffner.model.redacting import redact_copy

        content, redactor, cells_left = redact_copy(self.model, copy, item.where, self.thresholds, self.style)
        self.summary.add(file_names, redactor)
        if cells_left:
            left = f"removed names remain in other columns, in {cells_left:,} of their cells"
            logger.warning("%s: %s. Without --text-column, every text column is redacted.", item.where, left)
        return content


def _without_quotes(message: str) -> str:
    """A reader's message may quote the input, and logs are kept where the input is not."""
    return _QUOTED_TEXT.sub("(text not shown)", message)


def _copy_name(name: Path, copy: "Copy") -> Path:
    """A file that changes its kind keeps its extension before the new one, so that a.pdf and a.docx do not collide."""
    had_macros = copy.kind == "xlsx" and name.suffix.lower() == ".xlsm"
    return name.with_name(name.name + (".txt" if copy.kind == "document" else ".xlsx" if had_macros else ""))


def _check_extension(output: Path | None, copy: "Copy") -> None:
    """Refuse an extension that promises another kind of file, and standard output for a binary one."""
    suffix, is_binary = output.suffix.lower() if output else "", copy.kind in ("xlsx", "parquet")
    if is_binary and output is None:
        raise OutputError("The copy is a binary file. Name it with -o.")
    expected = _KINDS.get(suffix, "text" if is_binary and suffix in PROSE_SUFFIXES else copy.kind)
    if expected != copy.kind and not (copy.kind == "text" and expected in ("table", "json")):
        right = next((suffix for suffix, kind in _KINDS.items() if kind == copy.kind != "text"), ".txt")
        raise OutputError(
            f"Cannot write {output}: text and tables keep their form, and documents come out as text. "
            f"Name a {right} file."
        )


def _write(content: bytes, temporary: Path, name: Path) -> None:
    with writing_to(temporary):
        temporary.write_bytes(gzip.compress(content, mtime=0) if name.suffix.lower() == ".gz" else content)


def _holding_names(paths: Iterable[Path], forms: Iterable["Form"]) -> Iterator[Path]:
    from fffner.text.repeats import Repeats

    repeats = Repeats(forms)
    for path in paths:
        name = str(path).replace(" ", "_")  # as an identifier, in which any letter case counts
        if any(start < len(name) - len(path.suffix) for start, _, _ in repeats.find(name)):
            yield path
