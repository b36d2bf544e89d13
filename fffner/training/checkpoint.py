"""A training run's state on disk, so that a killed run goes on where it stopped."""

import json
import logging
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from fffner.errors import ConfigError, OutputError
from fffner.storage.files import atomic_file

logger = logging.getLogger(__name__)


class TrainingState(NamedTuple):
    """How far training has come. `losses` holds each epoch's mean."""

    steps: int
    seconds: float
    losses: list[float]


class Checkpoint:
    """One safetensors file in `folder`. `fingerprint` names the run: another run's checkpoint is passed over."""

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

    def save(
        self,
        state: TrainingState,
        weights: Mapping[str, torch.nn.Parameter],
        optimizer: torch.optim.Optimizer,
        scaler: torch.amp.GradScaler,
    ) -> None:
        tensors = {f"weight/{name}": weight.detach() for name, weight in weights.items()}
        for index, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in moments.items()}
        metadata = {"run": self.fingerprint, "state": json.dumps(state), "scaler": json.dumps(scaler.state_dict())}
        with atomic_file(self.path) as temporary:
            try:
                save_file(tensors, temporary, metadata)
            except SafetensorError as error:
                raise OutputError(f"Cannot write {self.path}: {error}") from error
        self._last = time.monotonic()

    def restore(
        self, weights: Mapping[str, torch.nn.Parameter], optimizer: torch.optim.Optimizer, scaler: torch.amp.GradScaler
    ) -> TrainingState | None:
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
                weights[name].data.copy_(tensor)
            else:
                moments.setdefault(int(prefix), {})[name] = tensor.clone()
        optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
        if scaler_state := json.loads(metadata["scaler"]):
            scaler.load_state_dict(scaler_state)
        return TrainingState(*json.loads(metadata["state"]))
