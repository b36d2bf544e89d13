"""Attention that does no needless work: none for padding, and in the last layer none for pieces that nobody reads."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

ATTENTION = "fffner_blocks"
# The families whose layers pass keyword arguments on to their attention function, and take position ids.
BLOCK_FAMILIES = frozenset(["bert", "camembert", "distilbert", "electra", "modernbert", "roberta", "xlm-roberta"])


class Blocks:
    """Cuts a [batch, length] input along its length into blocks that do not see each other.

    A block's mask is None, or a boolean [batch, 1, queries or 1, keys] tensor that is true where attention may go.
    `positions` is [batch, length]. Each call of the network gets a `Blocks` of its own.
    """

    def __init__(self, lengths: Sequence[int], masks: Sequence[Tensor | None], positions: Tensor) -> None:
        self.lengths = list(lengths)
        self._positions = positions
        self._allowed = list(masks)
        self._additive: dict[int | None, list[Tensor | None]] = {}

    def split(self, tensor: Tensor, dim: int) -> Sequence[Tensor]:
        return [tensor] if len(self.lengths) == 1 else tensor.split(self.lengths, dim)

    def masks(self, window: int | None, dtype: torch.dtype) -> list[Tensor | None]:
        """Each block's additive mask. With a `window`, pieces that far apart or farther do not see each other."""
        if window not in self._additive:
            masks: list[Tensor | None] = []
            for allowed, positions in zip(self._allowed, self.split(self._positions, 1), strict=True):
                if window is not None:
                    near = (positions[:, None, :, None] - positions[:, None, None, :]).abs() < window
                    allowed = near if allowed is None else allowed & near
                masks.append(None if allowed is None else torch.where(allowed, 0.0, -1e4).to(dtype))
            self._additive[window] = masks
        return self._additive[window]


class SelectingAttention(nn.Module):
    """Stands in for the attention of a BERT's last layer, and passes on only the pieces that are read.

    All that follows it works piece by piece. Its parts keep their names, so the saved weights do too.
    """

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.self = attention.self
        self.output = attention.output
        self.training = attention.training

    def forward(
        self, hidden_states: Tensor, attention_mask: Tensor | None = None, reads: Tensor | None = None, **options: Any
    ) -> tuple[Tensor, Tensor | None]:
        """hidden_states: [batch, length, width]. reads: [reads]. Returns [1, reads, width], and attention's weights.

        Without `reads`, it returns every piece, as [batch, length, width].
        """
        attended, weights = self.self(hidden_states, attention_mask=attention_mask, **options)
        if reads is not None:
            attended, hidden_states = (states.flatten(0, 1)[reads][None] for states in (attended, hidden_states))
        return self.output(attended, hidden_states), weights


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    blocks: Blocks,
    applies_dropout: bool,
    dropout: float = 0.0,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """query, key, value: [batch, heads, length, width]. Returns [batch, length, heads, width]."""
    # MPS refuses dropout where no input needs a gradient, as in frozen layers.
    if not applies_dropout or (query.device.type == "mps" and not query.requires_grad):
        dropout = 0.0
    parts = (blocks.split(tensor.to(value.dtype), 2) for tensor in (query, key, value))
    outputs = [
        torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, dropout, scale=scaling).transpose(1, 2)
        for q, k, v, mask in zip(*parts, blocks.masks(sliding_window, value.dtype), strict=True)
    ]
    return torch.cat(outputs, 1), None


AttentionInterface.register(ATTENTION, _attend)
