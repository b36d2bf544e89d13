"""A model folder's ONNX graphs: one for each of the method's encoders."""

import logging
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fffner.backbones.attention import BLOCK_FAMILIES
from fffner.backbones.encoder import Encoder
from fffner.backbones.pieces import Pieces
from fffner.backbones.rows import all_pieces
from fffner.errors import ConfigError
from fffner.methods.base import Method
from fffner.text.sentences import Sentence

logger = logging.getLogger(__name__)

_EXAMPLE = "On 3 May , the [ new ] ferry left Oslo for Kiel . It was not late ."
_INSTALL = "Install fffner's onnx extra: pip install '.[onnx]' in its checkout."


def write_graphs(method: Method[Any], folder: Path, precision: str) -> None:
    encoders = _encoders(method)
    unfit = [encoder.network.config for encoder in encoders.values() if not encoder.takes_masks]
    if unfit or not encoders:
        family = (unfit[0] if unfit else method.config).model_type
        able = ", ".join(sorted(BLOCK_FAMILIES))
        raise ConfigError(f"A {family} backbone cannot be exported. These can: {able}.")
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise ConfigError(f"Export needs ONNX. {_INSTALL}")
    from fffner.model.onnx.export import export_encoder
    from fffner.model.onnx.outliers import rescaled_for_int8

    folder.mkdir()
    for name, encoder in encoders.items():
        logger.info("Exporting the %s.", name)
        pieces = Pieces(method.tokenizers().get(name, method.pieces.tokenizer))
        example = all_pieces(pieces, Sentence(tuple(_EXAMPLE.split()), ()))
        with rescaled_for_int8(encoder, example) if precision == "int8" else nullcontext():
            export_encoder(encoder, folder / f"{name}.onnx", int8=precision == "int8")


def use_graphs(method: Method[Any], folder: Path) -> None:
    if not find_spec("onnxruntime"):
        logger.warning("This model has been exported, but runs on torch, as ONNX Runtime is missing. %s", _INSTALL)
        return
    from fffner.model.onnx.runtime import Session

    for name, encoder in _encoders(method).items():
        encoder.runtime = Session(folder / f"{name}.onnx")


def _encoders(method: Method[Any]) -> dict[str, Encoder]:
    """The method's encoders, by the names of their networks."""
    names = {network: name for name, network in method.networks().items()}
    return {names[module.network]: module for module in method.modules() if isinstance(module, Encoder)}
