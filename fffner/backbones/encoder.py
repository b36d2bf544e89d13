"""Runs a backbone on rows of pieces and returns the vectors of the pieces that were asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain, groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fffner.backbones.attention import ATTENTION, BLOCK_FAMILIES, Blocks
from fffner.backbones.device import is_out_of_memory
from fffner.backbones.loading import first_position, layers_of

T = TypeVar("T")

# Pieces in one forward pass of prediction.
_CPU_PIECES, _GPU_PIECES = 1024, 32_768
# oneDNN compiles and keeps a kernel for each input length. Rounding the length up keeps them few.
_LENGTH_STEP = 32


class Row(NamedTuple):
    """One input. `reads` indexes the pieces whose vectors are wanted.

    A row may give its own `positions`, and a [length, length] `mask` that is true where a piece sees another.
    """

    ids: Sequence[int]
    reads: Sequence[int]
    positions: Sequence[int] | None = None
    mask: NDArray[np.bool_] | None = None


class Encoder(nn.Module):
    """On a CPU the rows of a known family lie end to end; on a GPU, and for other families, they are padded.

    It reads the last layer, or joins the vectors of the `layers` named, counted from 1.
    """

    def __init__(self, network: Any, layers: Sequence[int] = ()) -> None:
        super().__init__()
        self.network = network
        self.layers = layers
        self.width: int = network.config.hidden_size * (len(layers) or 1)
        self.takes_masks: bool = network.config.model_type in BLOCK_FAMILIES
        self.packs = True
        # Attention dropout rules out the fused kernel on a CPU.
        self.attention_dropout = True
        # Stands in for the network once a model has been exported.
        self.runtime: Callable[[Sequence[Row]], Tensor] | None = None
        if self.takes_masks:
            network.config._attn_implementation = ATTENTION

    def forward(self, rows: Sequence[Row]) -> Tensor:
        """[all reads, width]."""
        if self.training:
            return self._run(rows)
        if self.runtime:
            return self.runtime(rows)
        vectors: dict[int, Tensor] = {}
        for batch in _length_batches([len(row.ids) for row in rows], self.network.device, packs=self._packed):
            output = self._run_halving([rows[index] for index in batch])
            vectors.update(zip(batch, output.split([len(rows[index].reads) for index in batch]), strict=True))
        return torch.cat([vectors[index] for index in range(len(rows))])

    def read(self, inputs: dict[str, Any], reads: Tensor) -> Tensor:
        """Run the network. `reads` indexes its input as if the batch's rows lay end to end."""
        if self.layers:
            network = self.network.get_encoder() if self.network.config.is_encoder_decoder else self.network
            states = network(**inputs, output_hidden_states=True).hidden_states
            return torch.cat([states[layer].flatten(0, 1)[reads] for layer in self.layers], -1).float()
        with self._last_layer_only(reads) as narrowed:
            last = self.network(**inputs)[0].flatten(0, 1)
        return (last if narrowed else last[reads]).float()

    @property
    def _packed(self) -> bool:
        return self.packs and self.takes_masks and self.network.device.type == "cpu"

    def _run_halving(self, rows: Sequence[Row]) -> Tensor:
        try:
            return self._run(rows)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error) or len(rows) == 1:
                raise
        half = len(rows) // 2
        return torch.cat([self._run_halving(rows[:half]), self._run_halving(rows[half:])])

    def _run(self, rows: Sequence[Row]) -> Tensor:
        inputs, starts = self._pack(rows) if self._packed else self._pad(rows)
        reads = [start + read for start, row in zip(starts, rows, strict=False) for read in row.reads]
        return self.read(inputs, self._tensor(reads + [0] * (-len(reads) % _LENGTH_STEP)))[: len(reads)]

    def _pack(self, rows: Sequence[Row]) -> tuple[dict[str, Any], list[int]]:
        if spare := -sum(len(row.ids) for row in rows) % _LENGTH_STEP:
            rows = [*rows, Row([0] * spare, ())]
        lengths = [len(row.ids) for row in rows]
        positions = self._tensor([list(chain.from_iterable(map(_positions, rows)))])
        masks = [None if row.mask is None else torch.from_numpy(row.mask)[None, None] for row in rows]
        ids = self._tensor([list(chain.from_iterable(row.ids for row in rows))])
        return self.block_inputs(ids, positions, Blocks(lengths, masks, positions)), [0, *accumulate(lengths)]

    def _pad(self, rows: Sequence[Row]) -> tuple[dict[str, Any], list[int]]:
        length = max(len(row.ids) for row in rows)
        ids = self._tensor(padded([row.ids for row in rows], self.network.config.pad_token_id or 0))
        present = np.arange(length) < np.array([len(row.ids) for row in rows])[:, None]
        starts = list(range(0, length * len(rows), length))
        if not self.takes_masks:
            options = {"use_cache": False} if self.network.config.is_encoder_decoder else {}
            return {"input_ids": ids, "attention_mask": self._tensor(present), **options}, starts
        allowed = present[:, None, None, :]
        if any(row.mask is not None for row in rows):
            allowed = allowed.repeat(length, 2)
            for index, row in enumerate(rows):
                if row.mask is not None:
                    allowed[index, 0, : len(row.ids), : len(row.ids)] = row.mask
        positions = self._tensor(padded([_positions(row) for row in rows], 0))
        return self.block_inputs(ids, positions, Blocks([length], [self._tensor(allowed).bool()], positions)), starts

    def block_inputs(self, ids: Tensor, positions: Tensor, blocks: Blocks) -> dict[str, Any]:
        positions = positions + first_position(self.network.config)
        return {"input_ids": ids, "position_ids": positions, "blocks": blocks, "drops": self.attention_dropout}

    @contextmanager
    def _last_layer_only(self, reads: Tensor) -> Iterator[bool]:
        """After its attention, BERT's last layer works piece by piece: let it skip the pieces that nobody reads."""
        attention = getattr(layers_of(self.network)[-1], "attention", None) if self.takes_masks else None
        if (output := getattr(attention, "output", None)) is None:
            yield False
            return
        with output.register_forward_pre_hook(lambda _, args: tuple(x.flatten(0, 1)[reads][None] for x in args)):
            yield True

    def _tensor(self, values: Any) -> Tensor:
        return to_device(values, self.network.device)


def to_device(values: Any, device: torch.device) -> Tensor:
    """Integers as a tensor on `device`, without making the host wait for a GPU."""
    tensor = torch.from_numpy(np.asarray(values, dtype=np.int64))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def padded(rows: Sequence[Sequence[int]], filler: int) -> list[list[int]]:
    length = max(map(len, rows))
    return [[*row, *[filler] * (length - len(row))] for row in rows]


def _length_batches(lengths: Sequence[int], device: torch.device, *, packs: bool) -> Iterator[list[int]]:
    """Indices of rows to predict together. On a CPU no row is padded, so no row's rounding depends on another."""
    on_cpu = device.type == "cpu"
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    for _, group in groupby(order, lambda index: lengths[index] if on_cpu and not packs else 0):
        yield from batches(group, lengths.__getitem__, _CPU_PIECES if on_cpu else _GPU_PIECES)


def batches(items: Iterable[T], size: Callable[[T], int], budget: int) -> Iterator[list[T]]:
    """Runs of consecutive items whose sizes add up to `budget` at most. A larger item goes alone."""
    batch: list[T] = []
    total = 0
    for item in items:
        if batch and total + size(item) > budget:
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size(item)
    if batch:
        yield batch


def _positions(row: Row) -> Sequence[int]:
    return range(len(row.ids)) if row.positions is None else row.positions
