"""Runs exported graphs on ONNX Runtime."""

import mmap
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from fffner.backbones.rows import Row

onnxruntime.disable_telemetry_events()


class Graph:
    """Runs on the caller's thread. `graph` holds its bytes, so that it can be pickled after its file is gone."""

    def __init__(self, graph: Path | bytes) -> None:
        self.graph = content_of(graph)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every length
        # The fused residual and layer norm is slower on a CPU than its two parts.
        self._session = onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
        )

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (bytes(self.graph),)


class Head(Graph):
    """A small layer on top of an encoder, always in float32."""

    def __call__(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        """vectors: [reads, width]. Returns [reads, classes]."""
        return self._session.run(None, {"vectors": np.ascontiguousarray(vectors)})[0]


class Session(Graph):
    """An encoder. It runs each row by itself, and several rows on several threads.

    int8 scales activations by the largest in the call, so a batch would let each row change its neighbours' results.
    Threads that each have a row also wait for each other less than threads that share one.
    """

    def __call__(self, rows: Sequence[Row]) -> NDArray[np.float32]:
        """[all reads, width]."""
        if (count := min(len(rows), _thread_count())) <= 1:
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


def content_of(file: Path | bytes) -> bytes | mmap.mmap:
    """A file's bytes. A mapping takes no memory until it is read, but under Windows it would lock the folder."""
    if isinstance(file, bytes):
        return file
    if os.name == "nt":
        return file.read_bytes()
    with file.open("rb") as opened:
        return mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)


def _thread_count() -> int:
    """As many as torch uses, if it is loaded. Else OMP_NUM_THREADS, or one for each processor."""
    if torch_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return torch_threads()
    if (named := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(named):
        return int(named)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
