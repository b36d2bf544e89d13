"""A model folder's ONNX graphs: one for each of the method's encoders, and what it takes to run them without torch."""

import logging
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fffner.encoders.encoder import BLOCK_FAMILIES, Encoder
from fffner.encoders.loading import position_count
from fffner.encoders.pieces import Pieces, all_pieces
from fffner.errors import ConfigError
from fffner.methods.base import Method
from fffner.model.graph_inputs import EXPORTED_SCORERS, EncoderInputs, GraphInputs, graph_file, tokenizer_file
from fffner.storage.files import write_json, write_text
from fffner.storage.manifest import GRAPH_INPUTS, GRAPHS
from fffner.text.sentences import Sentence

logger = logging.getLogger(__name__)

_EXAMPLE = "On 3 May , the [ new ] ferry left Oslo for Kiel . It was not late ."


def write_graphs(method: Method[Any], model: Path, precision: str) -> None:
    """Write `onnx/` into the folder `model`."""
    encoders = _encoders(method)
    unfit = [encoder.network.config for encoder in encoders.values() if not encoder.takes_masks]
    if unfit or not encoders:
        family = (unfit[0] if unfit else method.config).model_type
        able = ", ".join(sorted(BLOCK_FAMILIES))
        raise ConfigError(f"A {family} backbone cannot be exported. These can: {able}.")
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise ConfigError("Export needs ONNX. Install fffner's onnx extra: pip install '.[onnx]' in its checkout.")
    from fffner.encoders.onnx_export import export_encoder, export_head, rescaled_for_int8

    (folder := model / GRAPHS).mkdir()
    for name, encoder in encoders.items():
        logger.info("Exporting the %s.", name)
        pieces = Pieces(method.tokenizers().get(name, method.pieces.tokenizer))
        example = all_pieces(pieces, Sentence(tuple(_EXAMPLE.split()), ()))
        with rescaled_for_int8(encoder, example) if precision == "int8" else nullcontext():
            export_encoder(encoder, folder / graph_file(name), int8=precision == "int8")
    if method.context.method in EXPORTED_SCORERS:
        for name, head in method.heads().items():
            export_head(head, encoders["backbone"].width, folder / graph_file(name))
        _write_inputs(method, model)


def use_graphs(method: Method[Any], folder: Path) -> None:
    if not find_spec("onnxruntime"):
        logger.warning("This model has been exported, but runs on torch, as onnxruntime is not installed.")
        return
    from fffner.encoders.onnx_runtime import Session

    for name, encoder in _encoders(method).items():
        encoder.runtime = Session(folder / graph_file(name))


def _write_inputs(method: Method[Any], model: Path) -> None:
    """Each tokenizer is written as it was loaded, since transformers may have changed what its files say."""
    encoders = {}
    for name, tokenizer in method.tokenizers().items():
        write_text(model / GRAPHS / tokenizer_file(name), tokenizer.backend_tokenizer.to_str())
        encoders[name] = EncoderInputs(
            positions=position_count(method.networks()[name].config),
            unknown_piece=tokenizer.unk_token_id,
            padding_piece=tokenizer.pad_token_id,
            mask_piece=tokenizer.mask_token_id,
            special_pieces=sorted(tokenizer.all_special_ids),
        )
    inputs = GraphInputs(longest_sentence=method.longest_sentence, encoders=encoders)
    write_json(model / GRAPH_INPUTS, inputs.model_dump())


def _encoders(method: Method[Any]) -> dict[str, Encoder]:
    """The method's encoders, by the names of their networks."""
    names = {network: name for name, network in (method.networks() | method.views()).items()}
    return {names[module.network]: module for module in method.modules() if isinstance(module, Encoder)}
