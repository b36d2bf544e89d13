"""Writes ONNX graphs: an encoder's, which takes one row, and a head's."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

from fffner.backbones.attention import Blocks
from fffner.backbones.encoder import Encoder


class _OneRow(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, ids: Tensor, positions: Tensor, mask: Tensor, reads: Tensor) -> Tensor:
        """ids, positions: [length]. mask: boolean [length, length]. reads: [reads]. Returns [reads, width]."""
        blocks = Blocks([ids.shape[0]], [mask[None, None]], positions[None])
        return self.encoder.read(self.encoder.block_inputs(ids[None], positions[None], blocks), reads)


def export_encoder(encoder: Encoder, path: Path, *, int8: bool) -> None:
    length, reads = torch.export.Dim("length"), torch.export.Dim("reads")
    example = torch.arange(5, 12), torch.arange(7), torch.ones(7, 7, dtype=torch.bool), torch.arange(3)
    with _quiet(), torch.no_grad(), TemporaryDirectory(dir=path.parent) as folder:
        program = torch.onnx.export(
            _OneRow(encoder).eval(),
            example,
            input_names=["ids", "positions", "mask", "reads"],
            output_names=["vectors"],
            dynamic_shapes=({0: length}, {0: length}, {0: length, 1: length}, {0: reads}),
            verbose=False,
        )
        if not int8:
            _save(program, path)
            return
        _save(program, Path(folder, "float32.onnx"))
        # Seven-bit weights: with eight, a CPU without VNNI saturates its sums.
        options = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
        quantize_dynamic(Path(folder, "float32.onnx"), path, op_types_to_quantize=["MatMul"], **options)


def export_head(head: nn.Module, width: int, path: Path) -> None:
    """`head` takes [reads, width] vectors."""
    with _quiet(), torch.no_grad():
        program = torch.onnx.export(
            head.eval(),
            (torch.zeros(3, width),),
            input_names=["vectors"],
            output_names=["logits"],
            dynamic_shapes=({0: torch.export.Dim("reads")},),
            verbose=False,
        )
        _save(program, path)


def _save(program: Any, path: Path) -> None:
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of the machine that exported
    program.save(path, external_data=False)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantiser log advice for their own developers."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
