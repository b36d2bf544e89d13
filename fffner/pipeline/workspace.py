"""What `fffner init` does: copy the starter files, and with `--data` the user's annotations."""

import logging
import re
import shutil
from collections.abc import Sequence
from io import StringIO
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.representer import RoundTripRepresenter, SafeRepresenter

import fffner
from fffner.datasets.benchmarks import BENCHMARKS
from fffner.datasets.local import read_local
from fffner.errors import InputError, OutputError
from fffner.formats.parsing.source import PARTNER_SUFFIXES, partner
from fffner.pipeline.programs import DVC, git_repository, run_program
from fffner.storage.files import atomic_folder, real_path, write_text

logger = logging.getLogger(__name__)

STARTER = Path(fffner.__file__).parent / "starter"
# These are added to any that the folder has. The starter's lack their dots, or git and DVC would obey them there.
_IGNORE_FILES = ("gitignore", "dvcignore")
# The starter's dvc.yaml. Under its own name, DVC would run it in a workspace that holds an installed fffner.
_STAGES = Path("stages.yaml")
_INBOX = "annotations"


def create_workspace(folder: Path, data: Path | None = None, tag_names: Sequence[str] | None = None) -> None:
    """With `data`, the workspace runs on those annotations, in place of the sample."""
    files = {path.relative_to(STARTER): path.read_text("utf-8") for path in STARTER.rglob("[!.]*.*")}
    files[Path("dvc.yaml")] = files.pop(_STAGES)
    if data:
        files = {name: text for name, text in files.items() if name.parent != Path("data", "sample")}
    for name in sorted(files):
        _refuse_existing(folder / name)
    if data:
        dataset, place = _add_annotations(data, folder, tag_names)
        files[Path("params.yaml")] = _params_for(dataset, place, tag_names)
    for name, text in files.items():
        write_text(folder / name, text)
    for ignore_file in _IGNORE_FILES:
        path = folder / f".{ignore_file}"
        present = path.read_text("utf-8").rstrip("\n") + "\n" if path.exists() else ""
        write_text(path, present + (STARTER / ignore_file).read_text("utf-8"))
    if not (folder / ".dvc").exists():
        _start_dvc(folder)


def warn_of_old_dvc_file(workspace: Path) -> None:
    """The dvc.yaml of fffner 0.1 still runs, but has no stage that notices an upgrade."""
    path = workspace / "dvc.yaml"
    if path.exists() and b"fffner stage code" not in path.read_bytes():
        logger.warning(
            "This dvc.yaml is from an older fffner, so results stay as they are after an upgrade. "
            "Copy %s over it, and add any stages of your own again.",
            STARTER / _STAGES,
        )


def _refuse_existing(path: Path) -> None:
    if path.exists():
        raise OutputError(f"{path} exists already, and is left alone. Choose another folder.")


def _add_annotations(source: Path, workspace: Path, tag_names: Sequence[str] | None) -> tuple[str, Path]:
    """Check the annotations, and copy them unless they lie in the workspace. Return their name and relative path."""
    real, folder = real_path(source), real_path(workspace)
    if folder.is_relative_to(real):
        raise OutputError(f"The workspace {workspace} cannot lie in its own data, {source}. Choose another folder.")
    splits = read_local(source, tag_names)
    if not any(record.entities for record in splits.train):
        raise InputError(f"{source} has no entity to train on.")
    for note in splits.notes:
        logger.warning("%s", note)
    name = re.sub(r"[^a-z0-9]+", "_", real.name.partition(".")[0].lower()).strip("_")
    if not name[:1].isalpha() or name in (*BENCHMARKS, _INBOX):
        name = f"my_{name or 'data'}"
    if real.is_relative_to(folder):
        return name, real.relative_to(folder)

    place = Path("data", name)
    _refuse_existing(workspace / place)
    with atomic_folder(workspace / place) as copy:
        if source.is_dir():
            shutil.copytree(source, copy, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
        else:  # A single file becomes the training split, whatever its name.
            suffix = PARTNER_SUFFIXES.get(source.suffix.lower())
            (copy / "train").mkdir()
            for file in filter(None, [source, suffix and partner(source, suffix)]):
                shutil.copyfile(file, copy / "train" / Path(file).name)
    return name, place


class _SpellingNull(RoundTripRepresenter):
    """Writes `null`, as the starter does, where the library would write nothing."""


_SpellingNull.add_representer(type(None), SafeRepresenter.represent_none)


def _params_for(dataset: str, place: Path, tag_names: Sequence[str] | None) -> str:
    """Return the starter's params.yaml with its comments, changed to train on all of these annotations."""
    yaml, text = YAML(), StringIO()
    yaml.width, yaml.Representer = 200, _SpellingNull
    params = yaml.load((STARTER / "params.yaml").read_text("utf-8"))
    for axis, value in {"datasets": dataset, "methods": "probe", "shots": "full"}.items():
        params["run"][axis][:] = [value]
    del params["data"]["custom"]["sample"]
    params["data"]["custom"][dataset] = place.as_posix()
    params["data"]["hold_out"] = False
    if tag_names:
        params["data"]["tag_names"][dataset] = CommentedSeq(tag_names)
    yaml.dump(params, text)
    return text.getvalue()


def _start_dvc(folder: Path) -> None:
    repository = git_repository(folder)
    flags = ["--subdir"] if repository not in (None, folder.resolve()) else []
    failure = f"Cannot set up git and DVC in {folder}"
    if not shutil.which("git"):
        flags = ["--no-scm"]
    elif repository is None:
        run_program(["git", "init", "--quiet"], folder, failure)
    run_program([*DVC, "init", *flags], folder, failure)
    with (folder / ".dvc" / "config").open("a", encoding="utf-8") as config:
        # `dvc init` leaves the file empty, or ending in its [core] section.
        config.write(("" if config.tell() else "[core]\n") + "    analytics = false\n    check_update = false\n")
