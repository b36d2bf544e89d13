"""Runs exported graphs on ONNX Runtime."""

import mmap
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from fffner.encoders.pieces import Row

onnxruntime.disable_telemetry_events()

Content = bytes | mmap.mmap
# A graph of over 1.5 GiB has its weights in a second file, whose name is the graph's with this ending.
_DATA = ".data"


class Graph:
    """Runs on the caller's thread. It keeps its files' contents, so that it can be pickled after they are gone."""

    def __init__(self, graph: Path | bytes, contents: Mapping[str, Content] | None = None) -> None:
        """`contents` has the graph's files by name, if they have been read already. Bytes always come with it."""
        if contents is None:
            assert isinstance(graph, Path)
            contents = {file.name: content_of(file) for file in (graph, Path(f"{graph}{_DATA}")) if file.exists()}
        self.contents = contents
        options = onnxruntime.SessionOptions()
        for name, content in contents.items():
            if name.endswith(_DATA):  # ONNX Runtime would map the file
                options.add_external_initializers_from_files_in_memory([name], [content], [len(content)])
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every length
        # The fused residual and layer norm is slower on a CPU than its two parts.
        self._session = onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
        )

    def __reduce__(self) -> tuple[type[Self], tuple[bytes, dict[str, bytes]]]:
        contents = {name: bytes(content) for name, content in self.contents.items()}
        return type(self), (contents[next(iter(contents)).removesuffix(_DATA)], contents)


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


def content_of(file: Path | bytes) -> Content:
    """A file's bytes as they are now. They stay in a private temporary file, if there is room, and take no memory."""
    if isinstance(file, bytes):
        return file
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
