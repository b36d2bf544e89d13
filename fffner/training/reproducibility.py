"""Equal reruns: torch's seed, and on CUDA its determinism flags. Both are put back for the caller afterwards."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch.utils.deterministic

from fffner.backbones.device import device_lock

logger = logging.getLogger(__name__)

# The device types that need the flags. A CPU's kernels are deterministic without them.
_FLAGGED_DEVICES = ("cuda",)
_CUBLAS_VARIABLE = "CUBLAS_WORKSPACE_CONFIG"
_DETERMINISTIC_WORKSPACES = (":4096:8", ":16:8")


@contextmanager
def reproducible(place: torch.device, seed: int) -> Iterator[None]:
    """Make the block's work on `place` follow from `seed`. The generators and flags are those of the whole process."""
    flags = _deterministic_kernels() if place.type in _FLAGGED_DEVICES else nullcontext()
    with device_lock(place), torch.random.fork_rng([place] if place.type == "cuda" else []), flags:
        torch.manual_seed(seed)
        yield


def allow_nondeterminism_after(error: BaseException) -> bool:
    """Whether `error` is torch refusing an operation that has no deterministic kernel. If so, it may be tried again."""
    if "use_deterministic_algorithms" not in str(error) or torch.is_deterministic_algorithms_warn_only_enabled():
        return False
    logger.warning("A rerun may give a different model, as one operation is not deterministic: %s", error)
    torch.use_deterministic_algorithms(True, warn_only=True)
    return True


@contextmanager
def _deterministic_kernels() -> Iterator[None]:
    cudnn = torch.backends.cudnn
    memory: Any = torch.utils.deterministic
    workspace = os.environ.get(_CUBLAS_VARIABLE)
    enabled = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    flags = cudnn.deterministic, cudnn.benchmark, memory.fill_uninitialized_memory
    try:
        if workspace not in _DETERMINISTIC_WORKSPACES:
            os.environ[_CUBLAS_VARIABLE] = _DETERMINISTIC_WORKSPACES[0]
        # With `warn_only`, the attention kernels would keep their non-deterministic backward pass.
        torch.use_deterministic_algorithms(True, warn_only=False)
        # Filling each new tensor costs time, and nothing here reads one before writing it.
        cudnn.deterministic, cudnn.benchmark, memory.fill_uninitialized_memory = True, False, False
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark, memory.fill_uninitialized_memory = flags
        torch.use_deterministic_algorithms(enabled, warn_only=warn_only)
        if workspace is None:
            os.environ.pop(_CUBLAS_VARIABLE, None)
        else:
            os.environ[_CUBLAS_VARIABLE] = workspace
