"""The one training loop."""

import logging
import math
import time
from collections.abc import Sequence
from typing import Any

import torch

from fffner.backbones.device import empty_cache, is_out_of_memory
from fffner.backbones.encoder import Encoder
from fffner.backbones.loading import freeze
from fffner.config.method import TrainSettings
from fffner.errors import TrainingError
from fffner.methods.base import Epoch, Method, Step
from fffner.progress import progress
from fffner.training.checkpoint import Checkpoint, TrainingState
from fffner.training.reproducibility import allow_nondeterminism_after

logger = logging.getLogger(__name__)

# Reading the loss makes the host wait for a GPU, so divergence is looked for only this often.
_STEPS_BETWEEN_CHECKS = 25


class Trainer:
    """A step's dropout and learning rate follow from its index alone, so a resumed run equals an unbroken one."""

    def __init__(self, method: Method[Any], epochs: Sequence[Epoch]) -> None:
        self.method = method
        self.settings: TrainSettings = method.settings.train
        self.device = method.context.device
        self.epochs = epochs
        self.micro_batch = max((len(step) for epoch in epochs for step in epoch), default=1)
        backbone = method.networks()["backbone"]
        freeze(backbone, embeddings=self.settings.freeze_embeddings, twelfths=self.settings.freeze_layers)
        for module in method.modules():
            if isinstance(module, Encoder):
                module.attention_dropout = self.settings.attention_dropout
        self.weights = {name: weight for name, weight in method.named_parameters() if weight.requires_grad}
        groups = [
            {"params": [w for w in self.weights.values() if w.dim() > 1], "weight_decay": self.settings.weight_decay},
            {"params": [w for w in self.weights.values() if w.dim() <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, self.settings.learning_rate, fused=True)
        self.scaler = torch.amp.GradScaler(self.device.place.type, enabled=self.device.precision == torch.float16)

    def run(self, checkpoint: Checkpoint | None = None) -> TrainingState:
        """Train to the last step, from the checkpoint if it holds this very run."""
        steps = [(number, step) for number, epoch in enumerate(self.epochs) for step in epoch]
        state = checkpoint.restore(self.weights, self.optimizer, self.scaler) if checkpoint else None
        if state:
            logger.info("Resuming from step %d of %d.", state.steps, len(steps))
        state = state or TrainingState(0, 0.0, [0.0] * len(self.epochs))
        losses = torch.tensor(state.losses, device=self.device.place)
        started = time.monotonic() - state.seconds
        self.method.train()
        with progress("Training", len(steps), state.steps) as advance:
            for index in range(state.steps, len(steps)):
                number, step = steps[index]
                losses[number] += self._step(step, index, len(steps)) / len(self.epochs[number])
                saves = checkpoint is not None and checkpoint.is_due()
                if saves or (index + 1) % _STEPS_BETWEEN_CHECKS == 0 or index + 1 == len(steps):
                    state = TrainingState(index + 1, time.monotonic() - started, losses.tolist())
                    self._check(state)
                if checkpoint and saves:
                    checkpoint.save(state, self.weights, self.optimizer, self.scaler)
                advance(1)
        self.method.eval()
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
        torch.manual_seed(self.method.context.seed * 1_000_003 + index)
        total = torch.zeros((), device=self.device.place)
        try:
            for start in range(0, len(step), self.micro_batch):
                with self.device.autocast():
                    loss = self.method.loss(step[start : start + self.micro_batch], step)
                self.scaler.scale(loss).backward()
                total += loss.detach()
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                return None
            if not allow_nondeterminism_after(error):
                raise
            self.optimizer.zero_grad()
            return self._backward(step, index)
        return total

    def _halve_micro_batch(self, step: Step) -> None:
        self.optimizer.zero_grad()
        empty_cache(self.device.place)
        self.micro_batch = min(self.micro_batch, len(step)) // 2
        if not self.micro_batch or not self.method.splits_steps:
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
