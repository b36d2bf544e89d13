"""Attention over rows that lie end to end in one sequence, so that no padding is computed."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

ATTENTION = "fffner_blocks"
# The families whose layers pass keyword arguments on to their attention function, and take position ids.
BLOCK_FAMILIES = frozenset(["bert", "camembert", "distilbert", "electra", "modernbert", "roberta", "xlm-roberta"])


class Blocks:
    """Cuts a [batch, length] input along its length into blocks that do not see each other.

    A block's mask is None, or a boolean [batch, 1, queries or 1, keys] tensor that is true where attention may go.
    """

    def __init__(self, lengths: Sequence[int], masks: Sequence[Tensor | None], positions: Tensor) -> None:
        self.lengths = list(lengths)
        self._positions = positions
        self._allowed = list(masks)
        self._additive: dict[int | None, list[Tensor | None]] = {}

    def split(self, tensor: Tensor, dim: int) -> Sequence[Tensor]:
        return [tensor] if len(self.lengths) == 1 else tensor.split(self.lengths, dim)

    def masks(self, window: int | None, dtype: torch.dtype) -> list[Tensor | None]:
        """Additive masks. `window` is a layer's local attention: pieces that far apart do not see each other."""
        if window not in self._additive:
            masks: list[Tensor | None] = []
            for allowed, positions in zip(self._allowed, self.split(self._positions, 1), strict=True):
                if window is not None:
                    near = (positions[:, None, :, None] - positions[:, None, None, :]).abs() < window
                    allowed = near if allowed is None else allowed & near
                masks.append(None if allowed is None else torch.where(allowed, 0.0, -1e4).to(dtype))
            self._additive[window] = masks
        return self._additive[window]


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    blocks: Blocks,
    drops: bool,
    dropout: float = 0.0,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """query, key, value: [batch, heads, length, width]. Returns [batch, length, heads, width]."""
    parts = (blocks.split(tensor.to(value.dtype), 2) for tensor in (query, key, value))
    outputs = [
        torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, dropout * drops, scale=scaling).transpose(1, 2)
        for q, k, v, mask in zip(*parts, blocks.masks(sliding_window, value.dtype), strict=True)
    ]
    return torch.cat(outputs, 1), None


AttentionInterface.register(ATTENTION, _attend)
