"""What `fffner init --data` adds: a copy of the user's annotations, and parameters that train on all of them."""

import logging
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Self

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.representer import RoundTripRepresenter, SafeRepresenter

from fffner.datasets.benchmarks import BENCHMARKS
from fffner.datasets.local import read_local
from fffner.errors import InputError, OutputError
from fffner.formats.parsing.source import PARTNER_SUFFIXES, partner
from fffner.storage.files import atomic_folder, real_path

logger = logging.getLogger(__name__)

_INBOX = "annotations"


class _SpellingNull(RoundTripRepresenter):
    """Writes `null`, as the starter does, where the library would write nothing."""


_SpellingNull.add_representer(type(None), SafeRepresenter.represent_none)


@dataclass(frozen=True)
class OwnData:
    """`place` is where the workspace has the annotations. `copied` is False if they lie in it already."""

    source: Path
    name: str
    place: Path
    copied: bool
    tag_names: Sequence[str] | None

    @classmethod
    def checked(cls, source: Path, workspace: Path, tag_names: Sequence[str] | None) -> Self:
        """Reads the annotations, so that a fault is reported before anything is made."""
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
            return cls(source, name, real.relative_to(folder), False, tag_names)
        if (workspace / "data" / name).exists():
            raise OutputError(f"{workspace / 'data' / name} exists already, and is left alone. Choose another folder.")
        return cls(source, name, Path("data", name), True, tag_names)

    def copy_into(self, workspace: Path) -> None:
        if not self.copied:
            return
        with atomic_folder(workspace / self.place) as folder:
            if self.source.is_dir():
                shutil.copytree(self.source, folder, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
                return
            suffix = PARTNER_SUFFIXES.get(self.source.suffix.lower())
            # As the training split, whatever the file is called.
            (folder / "train").mkdir()
            for file in filter(None, [self.source, suffix and partner(self.source, suffix)]):
                shutil.copyfile(file, folder / "train" / Path(file).name)

    def params(self, starter: str) -> str:
        """The text of the starter's params.yaml, changed to run on these annotations. Its comments stay."""
        yaml, text = YAML(), StringIO()
        yaml.width, yaml.Representer = 200, _SpellingNull
        params = yaml.load(starter)
        for axis, value in {"datasets": self.name, "methods": "probe", "shots": "full"}.items():
            params["run"][axis][:] = [value]
        del params["data"]["custom"]["sample"]
        params["data"]["custom"][self.name] = self.place.as_posix()
        params["data"]["hold_out"] = False
        if self.tag_names:
            params["data"]["tag_names"][self.name] = CommentedSeq(self.tag_names)
        yaml.dump(params, text)
        return text.getvalue()
