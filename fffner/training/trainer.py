"""The one training loop, which a seed repeats and a checkpoint resumes."""

import json
import logging
import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.utils.deterministic
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from fffner.config.method import TrainSettings
from fffner.encoders.device import device_lock, empty_cache, is_out_of_memory
from fffner.encoders.loading import freeze
from fffner.errors import ConfigError, OutputError, TrainingError
from fffner.methods.base import Epoch, Step
from fffner.methods.network import FineTuned
from fffner.progress import progress
from fffner.storage.files import atomic_file

logger = logging.getLogger(__name__)

# The device types that need the flags. A CPU's kernels are deterministic without them.
_FLAGGED_DEVICES = ("cuda",)
_CUBLAS_VARIABLE = "CUBLAS_WORKSPACE_CONFIG"
_DETERMINISTIC_WORKSPACES = (":4096:8", ":16:8")

# Reading the loss makes the host wait for a GPU, so divergence is looked for only this often.
_STEPS_BETWEEN_CHECKS = 25


@contextmanager
def reproducible(place: torch.device, seed: int) -> Iterator[None]:
    """Make the block's work on `place` follow from `seed`. The generators and flags are those of the whole process."""
    flags = _deterministic_kernels() if place.type in _FLAGGED_DEVICES else nullcontext()
    with device_lock(place), torch.random.fork_rng([place] if place.type == "cuda" else []), flags:
        torch.manual_seed(seed)
        yield


def _allow_nondeterminism_after(error: BaseException) -> bool:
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


class TrainingState(NamedTuple):
    """How far training has come. `losses` holds each epoch's mean."""

    steps: int
    seconds: float
    losses: list[float]


class Checkpoint:
    """One safetensors file in `folder`. `fingerprint` names the run: another run's checkpoint is ignored."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self.path = folder / "checkpoint.safetensors"
        self.fingerprint = fingerprint
        interval = os.environ.get("FFFNER_CHECKPOINT_SECONDS") or "120"
        if not interval.isdecimal():
            raise ConfigError(f"FFFNER_CHECKPOINT_SECONDS: expected a whole number, found '{interval}'.")
        self._interval = int(interval)
        self._last = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._last >= self._interval

    def save(self, trainer: "Trainer", state: TrainingState) -> None:
        tensors = {f"weight/{name}": weight.detach() for name, weight in trainer.weights.items()}
        for index, moments in trainer.optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in moments.items()}
        scaler = json.dumps(trainer.scaler.state_dict())
        with atomic_file(self.path) as temporary:
            try:
                save_file(tensors, temporary, {"run": self.fingerprint, "state": json.dumps(state), "scaler": scaler})
            except SafetensorError as error:
                raise OutputError(f"Cannot write {self.path}: {error}") from error
        self._last = time.monotonic()

    def restore(self, trainer: "Trainer") -> TrainingState | None:
        if not self.path.exists():
            return None
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata() or {}
                if metadata.get("run") != self.fingerprint:
                    return None
                tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        except SafetensorError:
            logger.warning("%s is damaged, so training starts again.", self.path)
            return None
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in tensors.items():
            prefix, _, name = key.partition("/")  # "weight", or a weight's index in the optimizer
            if prefix == "weight":
                trainer.weights[name].data.copy_(tensor)
            else:
                moments.setdefault(int(prefix), {})[name] = tensor.clone()
        trainer.optimizer.load_state_dict({**trainer.optimizer.state_dict(), "state": moments})
        if scaler_state := json.loads(metadata["scaler"]):
            trainer.scaler.load_state_dict(scaler_state)
        return TrainingState(*json.loads(metadata["state"]))


class Trainer:
    """A step's dropout and learning rate follow from its index alone, so a resumed run equals an unbroken one."""

    def __init__(self, network: FineTuned[Any], epochs: Sequence[Epoch]) -> None:
        self.network, self.epochs, self.device = network, epochs, network.device
        self.settings: TrainSettings = network.settings.train
        self.micro_batch = max((len(step) for epoch in epochs for step in epoch), default=1)
        backbone = network.pretrained()["backbone"]
        freeze(backbone, embeddings=self.settings.freeze_embeddings, twelfths=self.settings.freeze_layers)
        for encoder in network.encoders().values():
            encoder.attention_dropout = self.settings.attention_dropout
        self.weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        groups = [
            {"params": [w for w in self.weights.values() if w.dim() > 1], "weight_decay": self.settings.weight_decay},
            {"params": [w for w in self.weights.values() if w.dim() <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, self.settings.learning_rate, fused=True)
        self.scaler = torch.amp.GradScaler(self.device.place.type, enabled=self.device.precision == torch.float16)

    def run(self, checkpoint: Checkpoint | None = None) -> TrainingState:
        """Train to the last step, from the checkpoint if it holds this run."""
        steps = [(number, step) for number, epoch in enumerate(self.epochs) for step in epoch]
        state = checkpoint.restore(self) if checkpoint else None
        if state:
            logger.info("Resuming from step %d of %d.", state.steps, len(steps))
        state = state or TrainingState(0, 0.0, [0.0] * len(self.epochs))
        losses = torch.tensor(state.losses, device=self.device.place)
        started = time.monotonic() - state.seconds
        self.network.train()
        with progress("Training", len(steps), state.steps) as advance:
            for index in range(state.steps, len(steps)):
                number, step = steps[index]
                losses[number] += self._step(step, index, len(steps)) / len(self.epochs[number])
                saves = checkpoint is not None and checkpoint.is_due()
                if saves or (index + 1) % _STEPS_BETWEEN_CHECKS == 0 or index + 1 == len(steps):
                    state = TrainingState(index + 1, time.monotonic() - started, losses.tolist())
                    self._check(state)
                if checkpoint and saves:
                    checkpoint.save(self, state)
                advance(1)
        self.network.eval()
        return state

    def _step(self, step: Step, index: int, total: int) -> torch.Tensor:
        for group in self.optimizer.param_groups:
            group["lr"] = self.settings.learning_rate * learning_rate_factor(index, total, self.settings)
        while (loss := self._backward(step, index)) is None:
            self._halve_micro_batch(step)
        if self.settings.clip_norm:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.weights.values(), self.settings.clip_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return loss

    def _backward(self, step: Step, index: int) -> torch.Tensor | None:
        """Accumulate the step's gradients and return its loss, or None if memory ran out."""
        torch.manual_seed(self.network.context.seed * 1_000_003 + index)
        total = torch.zeros((), device=self.device.place)
        try:
            for start in range(0, len(step), self.micro_batch):
                with self.device.autocast():
                    loss = self.network.loss(step[start : start + self.micro_batch], step)
                self.scaler.scale(loss).backward()
                total += loss.detach()
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                return None
            if not _allow_nondeterminism_after(error):
                raise
            self.optimizer.zero_grad()
            return self._backward(step, index)
        return total

    def _halve_micro_batch(self, step: Step) -> None:
        self.optimizer.zero_grad()
        empty_cache(self.device.place)
        self.micro_batch = min(self.micro_batch, len(step)) // 2
        if not self.micro_batch or not self.network.splits_steps:
            raise TrainingError(
                f"Training ran out of memory on {self.device.describe()}, and a step cannot be split further. "
                "Use a smaller backbone, or a device with more memory."
            )
        logger.warning("Out of memory: going on with %d examples at a time. The steps stay the same.", self.micro_batch)

    def _check(self, state: TrainingState) -> None:
        if not math.isfinite(sum(state.losses)):
            raise TrainingError(
                f"Training diverged: the loss was not finite by step {state.steps}. "
                f"Lower train.learning_rate from {self.settings.learning_rate:g}, or set FFFNER_PRECISION=float32."
            )


def learning_rate_factor(index: int, total: int, settings: TrainSettings) -> float:
    """A linear warm-up, then a decay that would reach zero one step after the last."""
    warmup = int(settings.warmup * total)
    if index < warmup:
        return (index + 1) / (warmup + 1)
    gone = (index - warmup) / (total - warmup)
    return 1 - gone if settings.schedule == "linear" else (1 + math.cos(math.pi * gone)) / 2
