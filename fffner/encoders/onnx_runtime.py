"""The ONNX encoder and heads: exported graphs that run on ONNX Runtime, without torch."""

import mmap
import os
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fffner.encoders.pieces import Pieces, Row


class FileCopy:
    """A file's bytes as they were when it was read, so that a model can be pickled or saved after the file is gone.

    They lie in a private temporary file if there is room for one, and then take no memory.
    """

    def __init__(self, source: Path | bytes) -> None:
        self.source = source
        self.content = source if isinstance(source, bytes) else _mapped_copy(source)

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (bytes(self.content),)


class _Graph:
    """Runs on the caller's thread."""

    def __init__(self, graph: FileCopy, weights: dict[str, FileCopy]) -> None:
        """A graph of over 1.5 GiB has its `weights` in a second file, whose name it holds."""
        self._files = graph, weights
        self._session = _open_session(graph, weights)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_session": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _session=_open_session(*state["_files"]))


class OnnxHead(_Graph):
    """A small layer on top of an encoder, always in float32."""

    def __call__(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        """vectors: [reads, width]. Returns [reads, classes]."""
        return self._session.run(None, {"vectors": np.ascontiguousarray(vectors)})[0]


class OnnxEncoder(_Graph):
    """It runs each row by itself, and several rows on several threads.

    int8 scales activations by the largest in the call, so a batch would let each row change its neighbours' results.
    Threads that each have a row also wait for each other less than threads that share one.
    """

    takes_masks, identity = True, ""

    def __init__(self, graph: FileCopy, weights: dict[str, FileCopy], pieces: Pieces, positions: int) -> None:
        super().__init__(graph, weights)
        self.pieces, self.positions = pieces, positions

    def encode(self, rows: Sequence[Row]) -> NDArray[np.float32]:
        if (count := min(len(rows), _thread_count())) <= 1:
            return np.concatenate([self._run(row) for row in rows])
        # The threads end with the call. A pool that outlived it would have no threads after a fork, and hang.
        with ThreadPoolExecutor(count) as threads:
            return np.concatenate(list(threads.map(self._run, rows)))

    __call__ = encode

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


def _open_session(graph: FileCopy, weights: dict[str, FileCopy]) -> Any:
    import onnxruntime  # optional in the full package

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    for name, file in weights.items():  # ONNX Runtime would map the original file
        options.add_external_initializers_from_files_in_memory([name], [file.content], [len(file.content)])
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every length
    # The fused residual and layer norm is slower on a CPU than its two parts.
    return onnxruntime.InferenceSession(
        graph.source, options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )


def _mapped_copy(file: Path) -> mmap.mmap | bytes:
    with suppress(OSError), file.open("rb") as source, TemporaryFile() as copy:
        shutil.copyfileobj(source, copy)
        copy.flush()
        return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
    return file.read_bytes()


def _thread_count() -> int:
    """As many as torch uses, if it is loaded. Else OMP_NUM_THREADS, or one for each processor."""
    if torch_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return torch_threads()
    if (named := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(named):
        return int(named)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
