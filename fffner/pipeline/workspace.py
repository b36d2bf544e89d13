"""What `fffner init` does."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import fffner
from fffner.errors import OutputError
from fffner.pipeline.dvc_file import dvc_file
from fffner.pipeline.own_data import OwnData
from fffner.pipeline.programs import DVC, git_repository, run_program
from fffner.storage.files import write_text

STARTER = Path(fffner.__file__).parent / "starter"
# These are added to any that the folder has. The starter's lack their dots, or git and DVC would obey them there.
_IGNORE_FILES = ("gitignore", "dvcignore")


def create_workspace(folder: Path, data: Path | None = None, tag_names: Sequence[str] | None = None) -> None:
    """With `data`, the workspace runs on those annotations, in place of the sample."""
    files = {path.relative_to(STARTER): path.read_text("utf-8") for path in STARTER.rglob("[!.]*.*")}
    files[Path("dvc.yaml")] = dvc_file(with_code=False)
    own = None if data is None else OwnData.checked(data, folder, tag_names)
    if own:
        files = {name: text for name, text in files.items() if name.parent != Path("data", "sample")}
        files[Path("params.yaml")] = own.params(files[Path("params.yaml")])
    if taken := [name for name in sorted(files) if (folder / name).exists()]:
        raise OutputError(f"{folder / taken[0]} exists already, and is left alone. Choose another folder.")
    if own:
        own.copy_into(folder)
    for name, text in files.items():
        write_text(folder / name, text)
    for ignore_file in _IGNORE_FILES:
        path = folder / f".{ignore_file}"
        present = path.read_text("utf-8").rstrip("\n") + "\n" if path.exists() else ""
        write_text(path, present + (STARTER / ignore_file).read_text("utf-8"))
    if not (folder / ".dvc").exists():
        _start_dvc(folder)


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
