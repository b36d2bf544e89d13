"""Keeps a transformer's few very large activations from spoiling int8.

ONNX Runtime gives each input of a product one scale, so a value of 100 leaves ordinary ones only a few levels. Both
remedies here change nothing in float32.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from fffner.backbones.encoder import Encoder, Row

# How far the largest channel must lie above the median one to be worth an extra multiplication.
_OUTLIER_RATIO = 12


class _ByChannel(nn.Module):
    """Shares each channel's size evenly between the input and the weights (SmoothQuant; Xiao et al., 2023)."""

    def __init__(self, linear: nn.Linear, sizes: Tensor) -> None:
        """sizes: [in_features], each channel's largest input."""
        super().__init__()
        scale = (sizes / sizes.median()).clamp_min(1).sqrt()
        self.weight, self.bias = nn.Parameter(linear.weight * scale), linear.bias
        self.shrink = nn.Parameter(1 / scale)

    def forward(self, values: Tensor) -> Tensor:
        """values: [..., in_features]. Returns [..., out_features]."""
        return nn.functional.linear(values * self.shrink, self.weight, self.bias)


class _ByPiece(nn.Module):
    """Brings every piece's input to one size. It suits the feed-forward output, where a few pieces are the outliers."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, values: Tensor) -> Tensor:
        """values: [..., in_features]. Returns [..., out_features]."""
        size = torch.maximum(values.amax(-1, keepdim=True), -values.amin(-1, keepdim=True)) + 1e-6
        product = nn.functional.linear(values / size, self.weight) * size
        return product if self.bias is None else product + self.bias


@contextmanager
def rescaled_for_int8(encoder: Encoder, example: Row) -> Iterator[None]:
    """Within the block, the encoder's linear layers rescale their inputs.

    One `example` is enough to find the large channels, because they are the same for every input.
    """
    linears = {name: module for name, module in encoder.named_modules() if isinstance(module, nn.Linear)}
    sizes: dict[str, Tensor] = {}

    def measure(name: str) -> Callable[[nn.Module, Any], None]:
        return lambda _, inputs: sizes.update({name: inputs[0].abs().flatten(0, -2).amax(0)})

    with ExitStack() as hooks, torch.no_grad():
        for name, linear in linears.items():
            hooks.enter_context(linear.register_forward_pre_hook(measure(name)))
        encoder([example])
    try:
        for name, channel_sizes in sizes.items():
            if linears[name].in_features > linears[name].out_features:
                encoder.set_submodule(name, _ByPiece(linears[name]))
            elif channel_sizes.max() > _OUTLIER_RATIO * channel_sizes.median():
                encoder.set_submodule(name, _ByChannel(linears[name], channel_sizes))
        yield
    finally:
        for name, linear in linears.items():
            encoder.set_submodule(name, linear)
