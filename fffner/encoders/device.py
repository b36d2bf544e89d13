"""Where a model runs, and in which precision."""

import os
import platform
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from fffner.config.base import unknown
from fffner.errors import ConfigError, ModelError

T = TypeVar("T")
R = TypeVar("R")

_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
# Only CUDA's own allocator raises a typed error. The other sources are known by their messages.
_OUT_OF_MEMORY = (
    "out of memory",  # CUDA and MPS
    "can't allocate memory",  # a CPU
    "not enough memory",  # a CPU under Windows
    "invalid buffer size",  # MPS, for one tensor above its limit
    "_status_alloc_failed",  # cuBLAS and cuDNN
    "failed to allocate memory",  # ONNX Runtime
    "bad_alloc",  # C++
)
# MPS has one command stream for the whole process, and crashes if two threads write to it at once.
_THREAD_SAFE_DEVICES = ("cpu", "cuda")
_DEVICE_LOCK = threading.RLock()


@dataclass(frozen=True)
class Device:
    """A torch device, and the precision of its matrix products. Weights stay in float32."""

    place: torch.device
    precision: torch.dtype

    @classmethod
    def choose(cls, name: str | None = None) -> Self:
        """`name`, else FFFNER_DEVICE, else the first of CUDA, MPS and the CPU. FFFNER_PRECISION sets the precision."""
        place = _place(name or os.environ.get("FFFNER_DEVICE") or "auto")
        precision = os.environ.get("FFFNER_PRECISION") or "auto"
        if precision != "auto" and precision not in _PRECISIONS:
            raise ConfigError("FFFNER_PRECISION: " + unknown("precision", precision, ["auto", *_PRECISIONS]))
        return cls(place, _PRECISIONS.get(precision) or _fastest_precision(place))

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Run the block in the device's precision, and under its lock."""
        mixed = self.precision != torch.float32
        with device_lock(self.place), torch.autocast(self.place.type, self.precision if mixed else None, enabled=mixed):
            yield

    def describe(self) -> str:
        if self.place.type == "cuda":
            name = torch.cuda.get_device_name(self.place)
        elif self.place.type == "cpu":
            name = f"{_processor()}, {torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)}"
        else:
            name = f"{_processor()}, {self.place.type.upper()}"
        return f"{name}, {str(self.precision).removeprefix('torch.')}"


EXACT_CPU = Device(torch.device("cpu"), torch.float32)


def device_lock(place: torch.device) -> AbstractContextManager[Any]:
    """Keep other threads off a device that is not thread-safe. The same thread may take the lock again."""
    return nullcontext() if place.type in _THREAD_SAFE_DEVICES else _DEVICE_LOCK


def to_device(values: Any, device: torch.device) -> Tensor:
    """Integers as a tensor on `device`."""
    return send(torch.from_numpy(np.asarray(values, dtype=np.int64)), device)


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor to `device`, without making the host wait for a GPU."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def is_out_of_memory(error: BaseException) -> bool:
    message = str(error).lower()
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(text in message for text in _OUT_OF_MEMORY)


def empty_cache(place: torch.device) -> None:
    """Free the GPU memory that torch keeps for reuse."""
    if place.type == "cuda":
        torch.cuda.empty_cache()
    elif place.type == "mps":
        torch.mps.empty_cache()


def run_halving(work: Callable[[Sequence[T]], R], items: Sequence[T], place: torch.device) -> list[R]:
    """The result of `work` on all of the items or, if memory runs out, its results on parts of them, in order."""
    try:
        return [work(items)]
    except Exception as error:  # ONNX Runtime's errors are no RuntimeErrors
        if not is_out_of_memory(error):
            raise
    # Only here, after the handler, has the traceback let go of the failed attempt's tensors.
    empty_cache(place)
    if len(items) == 1:
        raise ModelError(
            f"The device '{place}' ran out of memory on a single sentence. "
            "Free some of its memory, or use a smaller backbone or another device."
        )
    half = len(items) // 2
    return run_halving(work, items[:half], place) + run_halving(work, items[half:], place)


@cache
def use_one_thread_after_fork() -> None:
    """A forked child has none of its parent's OpenMP threads, and would wait for them for ever."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def keep_cast_weights(module: nn.Module) -> None:
    """Replace the linear layers below `module` by ones that cast their weights once, not in every call under autocast.

    Call it once the weights are finished or frozen. Their names stay the same.
    """
    for parent in list(module.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear:
                parent.add_module(name, _CastOnceLinear(child))


class _CastOnceLinear(nn.Linear):
    """Takes over a linear layer's parameters and hooks."""

    def __init__(self, layer: nn.Linear) -> None:
        self.__setstate__(layer.__getstate__())
        self._casts: dict[tuple[torch.device, torch.dtype], tuple[Tensor, Tensor | None]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_casts": {}}

    def forward(self, input: Tensor) -> Tensor:
        """input: [..., in_features]. Returns [..., out_features]."""
        kind = input.device.type
        if (torch.is_grad_enabled() and self.weight.requires_grad) or not torch.is_autocast_enabled(kind):
            return super().forward(input)
        precision = torch.get_autocast_dtype(kind)
        key = input.device, precision
        # Entries are only ever added, and threads that cast at the same moment all go on with the first result.
        cast = self._casts.get(key) or self._casts.setdefault(
            key, (self.weight.to(precision), None if self.bias is None else self.bias.to(precision))
        )
        return nn.functional.linear(input, *cast)


def _place(name: str) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, present in available.items() if present)
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise ConfigError(unknown("device", name, ["auto", *available]))
    place = torch.device(name)
    if not available[place.type] or (place.index is not None and place.index >= torch.cuda.device_count()):
        raise ConfigError(f"This machine has no device '{name}'. Use 'auto' or 'cpu'.")
    return place


def _fastest_precision(place: torch.device) -> torch.dtype:
    if place.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if place.type == "mps":
        return torch.bfloat16 if torch.backends.mps.is_macos_or_newer(14, 0) else torch.float32
    # Without these instructions bfloat16 is emulated, and several times slower than float32.
    features = torch.cpu.get_capabilities()
    return torch.bfloat16 if features.get("avx512_bf16") or features.get("amx_bf16") else torch.float32


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text("utf-8")) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()
