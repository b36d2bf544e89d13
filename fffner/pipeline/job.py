"""A stage that is ready to run, and the fingerprint that lets a finished one be skipped outside DVC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from fffner.storage.files import remove, remove_leftovers, write_text
from fffner.storage.hashes import hash_path, hash_value

_MODEL_CODE = ("stages/fit.py", "fitting.py", "config/method.py", "methods", "modeling", "text")
# The code that shapes each stage's output. `dvc.yaml` lists the same paths, and a test holds the two together.
CODE = {
    "ingest": ("stages/ingest.py", "datasets", "formats"),
    "validate": ("stages/validate.py", "validation"),
    "split": ("stages/split.py", "datasets/folds.py"),
    "propose": _MODEL_CODE,
    "sample": _MODEL_CODE,
    "train": (*_MODEL_CODE, "model_folder.py"),
    "distill": ("stages/distill.py", "distillation.py", "unlabelled.py", "prediction.py", *_MODEL_CODE[1:]),
    "score": ("stages/score.py", "prediction.py", "methods", "modeling", "text"),
    "evaluate": ("stages/evaluate.py", "decoding.py", "evaluation"),
}


@dataclass(frozen=True)
class Stage:
    name: str
    out: Path
    inputs: Sequence[Path]
    params: Any
    run: Callable[[], None]

    def is_finished(self) -> bool:
        """Whether the output stands, and was made from these inputs, parameters and code."""
        return self.out.exists() and self._stamp.exists() and self._stamp.read_text() == self._fingerprint()

    def finish(self) -> bool:
        """Run unless finished, and say whether it ran. Safe to call twice, and from two processes at once."""
        self.out.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._stamp.with_suffix(".lock")):
            if self.is_finished():
                return False
            fingerprint = self._fingerprint()
            remove(self._stamp)
            remove_leftovers(self.out)
            self.run()
            write_text(self._stamp, fingerprint)
            return True

    @property
    def _stamp(self) -> Path:
        return self.out.with_name(f".{self.out.name}.fingerprint")

    def _fingerprint(self) -> str:
        inputs = [hash_path(path) if path.exists() else None for path in self.inputs]
        return hash_value([inputs, self.params, _code_hash(self.name)])


@cache
def _code_hash(stage: str) -> list[str]:
    return [hash_path(Path(__file__).parent.parent / path) for path in CODE[stage]]
