"""Runs an exported encoder."""

import mmap
import os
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
    """Runs each row by itself, and several rows on several threads.

    int8 scales activations by the largest in the call, so a batch would let each row change its neighbours' results.
    Threads that each have a row also wait for each other less than threads that share one.

    `graph` holds the graph's bytes, so a session can be pickled after its file is gone.
    """

    def __init__(self, graph: Path | bytes) -> None:
        self.graph = graph if isinstance(graph, bytes) else _keep(graph)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every length
        # The fused residual and layer norm is slower on a CPU than its two parts.
        self._session = onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
        )

    def __reduce__(self) -> tuple[type["Session"], tuple[bytes]]:
        return Session, (bytes(self.graph),)

    def __call__(self, rows: Sequence[Row]) -> NDArray[np.float32]:
        """[all reads, width]."""
        if (count := min(len(rows), torch.get_num_threads())) <= 1:
            return np.concatenate([self._run(row) for row in rows])
        # The threads end with the call. A pool that outlived it would have no threads after a fork, and hang.
        with ThreadPoolExecutor(count) as threads:
            return np.concatenate(list(threads.map(self._run, rows)))

    def _run(self, row: Row) -> NDArray[np.float32]:
        """[reads, width]."""
        length = len(row.ids)
        inputs = {
            "ids": np.array(row.ids, dtype=np.int64),
            "positions": np.array(range(length) if row.positions is None else row.positions, dtype=np.int64),
            "mask": np.ones((length, length), dtype=bool) if row.mask is None else row.mask,
            "reads": np.array(row.reads, dtype=np.int64),
        }
        return self._session.run(None, inputs)[0]


def _keep(path: Path) -> bytes | mmap.mmap:
    """A file's bytes. A mapping takes no memory until it is read, but under Windows it would lock the folder."""
    if os.name == "nt":
        return path.read_bytes()
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
