"""Runs an exported encoder."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray

from fffner.backbones.encoder import Row

onnxruntime.disable_telemetry_events()


class Session:
    """One row a call, one call a thread.

    int8 scales activations by the largest in the call, so a batch would let each row change its neighbours' results.
    Threads that each have a row also wait for each other less than threads that share one.
    """

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every length
        # The fused residual and layer norm is slower on a CPU than its two parts.
        self._session = onnxruntime.InferenceSession(
            path, options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
        )
        self._threads = ThreadPoolExecutor(torch.get_num_threads())

    def __call__(self, rows: Sequence[Row]) -> torch.Tensor:
        return torch.from_numpy(np.concatenate(list(self._threads.map(self._run, rows))))

    def _run(self, row: Row) -> NDArray[np.float32]:
        length = len(row.ids)
        inputs = {
            "ids": np.array(row.ids, dtype=np.int64),
            "positions": np.array(range(length) if row.positions is None else row.positions, dtype=np.int64),
            "mask": np.ones((length, length), dtype=bool) if row.mask is None else row.mask,
            "reads": np.array(row.reads, dtype=np.int64),
        }
        return self._session.run(None, inputs)[0]
