"""What `fffner init` does."""

import re
import shutil
from pathlib import Path

import fffner
from fffner.errors import OutputError
from fffner.pipeline.programs import DVC, run_program
from fffner.storage.files import write_text

_FILES = ("params.yaml", "dvc.yaml", "prefect.yaml", "prefect.toml", "data/annotations/README.md")
_IGNORE_FILES = (".gitignore", ".dvcignore")


def create_workspace(folder: Path) -> None:
    package = Path(fffner.__file__).parent
    starter = package / "starter" if (package / "starter").is_dir() else package.parent
    names = [*_FILES, *(f"data/sample/{file.name}" for file in (starter / "data" / "sample").glob("*.*"))]
    if taken := [name for name in names if (folder / name).exists()]:
        raise OutputError(f"{folder / taken[0]} exists already, and is left alone. Choose another folder.")
    for name in names:
        text = (starter / name).read_text("utf-8")
        # The checkout's stages also depend on fffner's source, which a workspace does not hold.
        write_text(folder / name, re.sub(r"(?m)^ +- fffner/.*\n", "", text) if name == "dvc.yaml" else text)
    for name in _IGNORE_FILES:
        own = (folder / name).read_text("utf-8").rstrip("\n") + "\n" if (folder / name).exists() else ""
        write_text(folder / name, own + (starter / name).read_text("utf-8"))
    if not (folder / ".dvc").exists():
        _start_dvc(folder)


def _start_dvc(folder: Path) -> None:
    repository = next((own for own in (folder.resolve(), *folder.resolve().parents) if (own / ".git").exists()), None)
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
