"""Which exports run without torch, and what they read in the place of a backbone's configuration."""

from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

from pydantic import BaseModel, ValidationError

from fffner.errors import ConfigError, ModelError
from fffner.methods.fff.scoring import MARKERS
from fffner.methods.scorer import Scorer
from fffner.storage.manifest import GRAPH_INPUTS, HEADS, MANIFEST, Manifest

# By the name of the method. ONNX Runtime is imported only when one of them is asked for.
EXPORTED_SCORERS = {
    **dict.fromkeys(MARKERS, "fffner.model.exported:ExportedFff"),
    "probe": "fffner.model.exported:ExportedProbe",
    "tagger": "fffner.model.exported:ExportedTagger",
    "student": "fffner.model.exported:ExportedStudent",
}


class EncoderInputs(BaseModel):
    # How many pieces it reads at once.
    positions: int
    unknown_piece: int | None
    padding_piece: int | None
    mask_piece: int | None
    special_pieces: list[int]


class GraphInputs(BaseModel):
    # In pieces. Longer sentences are cut into windows.
    longest_sentence: int
    # By the name of each encoder that has a tokenizer of its own.
    encoders: dict[str, EncoderInputs]


def graph_file(name: str) -> str:
    return f"{name}.onnx"


def tokenizer_file(name: str) -> str:
    return f"{name}.tokenizer.json"


def runs_without_torch(manifest: Manifest) -> bool:
    """The exports of fffner 0.1.0, and those of other methods, have graphs for their encoders alone."""
    return manifest.exported is not None and GRAPH_INPUTS in manifest.files


def scorer_files(manifest: Manifest) -> list[str]:
    """The files that such an export reads, besides its manifest and its rules."""
    return [HEADS, *manifest.graph_files]


def load_scorer(path: Path, manifest: Manifest) -> Scorer:
    """`path` is a verified folder whose export `runs_without_torch`."""
    if manifest.method not in EXPORTED_SCORERS:
        raise ModelError(f"{path / MANIFEST} is damaged, or from a newer fffner: unknown method '{manifest.method}'.")
    if not find_spec("onnxruntime"):
        raise ModelError(f"{path} runs on ONNX Runtime alone. Install it: pip install onnxruntime")
    kind = resolve_name(EXPORTED_SCORERS[manifest.method])
    try:
        return kind(manifest, {name: path / name for name in scorer_files(manifest)})
    except (ConfigError, ValidationError) as error:
        raise ModelError(f"{path / MANIFEST} is damaged, or from a newer fffner: {error}") from error
    except KeyError as error:
        raise ModelError(f"The model {path} is damaged: {MANIFEST} calls for {error}, which it lacks.") from error
