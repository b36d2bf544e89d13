"""What the encoder-decoder methods share: the token loss, type names, and batched generation."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import torch
from pydantic import Field
from torch import Tensor, nn
from transformers import GenerationConfig

from fffner.config.base import Settings
from fffner.config.method import MethodSettings, SampleSettings, TrainSettings
from fffner.encoders.device import run_halving
from fffner.encoders.loading import load_network
from fffner.encoders.pieces import padded, padded_batches
from fffner.errors import ConfigError, ModelError
from fffner.methods.base import Example, Method, MethodContext, Step, Workload
from fffner.methods.network import FineTuned

BART = "facebook/bart-base"
# The most source pieces in one batch of generation, counted after padding and once for each beam.
_CPU_PIECES, _GPU_PIECES = 1500, 30_000
# What a source costs in that budget besides its pieces: its start and end pieces, and its markup.
_EXTRA_PIECES = 8
# One lock serves all networks, as one that held a lock could not be pickled.
_COUNTS_LOCK = threading.Lock()

# The decoder's positions that the running call wants logits for. Each thread has its value.
_wanted_positions: ContextVar[Tensor | None] = ContextVar("wanted_positions", default=None)


class GenerativeSampleSettings(SampleSettings):
    epochs: int = Field(default=40, ge=1)
    batch_size: int = Field(default=4, ge=1)


class GenerativeTrainSettings(TrainSettings):
    learning_rate: float = Field(default=1e-4, gt=0)
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)


class BeamSettings(Settings):
    beams: int = Field(default=1, ge=1)


class GenerativeSettings(MethodSettings):
    sample: GenerativeSampleSettings = GenerativeSampleSettings()
    train: GenerativeTrainSettings = GenerativeTrainSettings()


G = TypeVar("G", bound=GenerativeSettings)


class Generated(NamedTuple):
    """Generated pieces, without the start and end pieces, and the log-probability of each."""

    ids: list[int]
    log_probabilities: list[float]


class Generative(Method[G]):
    window = 128

    def own_backbone(self, settings: G) -> str:
        if settings.propose.language != "english":
            raise ConfigError(
                f"The text is not English, and {BART} reads nothing else. "
                "Name a backbone for its language, use the method fff or probe, or pass --language english."
            )
        return BART

    def workload(self, settings: G, train: Sequence[tuple[int, int]], test: Sequence[int], types: int) -> Workload:
        """Markup lengthens the target, and writing piece by piece costs several times a forward pass."""
        epoch = sum(words + 3 * entities for words, entities in train)
        return Workload(settings.sample.epochs * epoch, 10 * getattr(settings.model, "beams", 1) * sum(test))


class GenerativeNetwork(FineTuned[G]):
    def __init__(self, context: MethodContext[G]) -> None:
        super().__init__(context)
        if not context.config.is_encoder_decoder:
            raise ModelError(
                f"{context.method} needs an encoder-decoder backbone such as {BART}, not {context.backbone}."
            )
        self.network = load_network(context.source, "AutoModelForSeq2SeqLM")
        config = self.network.config
        self.opening: list[int] = [config.decoder_start_token_id, *self.pieces.prefix]
        self.end: int = config.eos_token_id
        # BART's defaults ban repeated trigrams, which breaks copying, and an argument does not lift the ban.
        self.network.generation_config = GenerationConfig(
            decoder_start_token_id=self.opening[0], eos_token_id=self.end, pad_token_id=config.pad_token_id
        )
        self.network.get_output_embeddings().register_forward_pre_hook(_keep_wanted_positions)

    def pretrained(self) -> dict[str, Any]:
        return {"backbone": self.network}

    @abstractmethod
    def pair(self, example: Example) -> tuple[list[int], list[int]]:
        """An example's source and target pieces, without start and end pieces."""

    def loss(self, examples: Sequence[Example], step: Step) -> Tensor:
        """Cross-entropy, averaged over the step's target pieces. Padding takes no part."""
        sources, targets = zip(*map(self.pair, examples), strict=True)
        logits, gold = self._target_logits(sources, targets)
        total = sum(len(self.pair(example)[1]) + 1 for example in step)
        smoothing = self.settings.train.label_smoothing
        return nn.functional.cross_entropy(logits, gold, reduction="sum", label_smoothing=smoothing) / total

    def count(self, event: str, times: int = 1) -> None:
        """Add to `counts`. It is replaced by a new counter, so that another thread can read it without a lock."""
        with _COUNTS_LOCK:
            counts = self.counts.copy()
            counts[event] += times
            self.counts = counts

    def type_names(self, spell: Callable[[str], str]) -> dict[str, list[int]]:
        """Each label's readable name as pieces. Names that would look alike to the model get a number."""
        names: dict[str, list[int]] = {}
        for number, label in enumerate(self.labels, 1):
            ids = self.pieces.of_phrase(spell(self.context.label_names[label]))
            names[label] = ids if ids and ids not in names.values() else [*ids, *self.pieces.of_word(str(number))]
        return names

    def source_inputs(self, sources: Sequence[Sequence[int]]) -> dict[str, Tensor]:
        """The encoder's ids and attention mask, each [sources, longest source]."""
        framed = [self.pieces.frame(source) for source in sources]
        return {
            "input_ids": self.tensor(padded(framed, self.network.config.pad_token_id)),
            "attention_mask": self.tensor(padded([[1] * len(ids) for ids in framed], 0)),
        }

    def generate(
        self,
        sources: Sequence[list[int]],
        limits: Sequence[int],
        beams: int,
        allowed: Callable[[int, tuple[int, ...]], list[int]] | None = None,
    ) -> list[Generated]:
        """Write up to `limits[i]` pieces for source `i`. `allowed(i, pieces so far)` may restrict the next one.

        On a CPU this runs in float32: there, bfloat16's rounding would let a batch's padding change a close choice.
        """

        def write(batch: Sequence[int]) -> dict[int, Generated]:
            def next_pieces(row: int, ids: Tensor) -> list[int]:
                assert allowed is not None
                return allowed(batch[row], tuple(ids.tolist()[len(self.opening) :])) or [self.end]

            rows = self.network.generate(
                **self.source_inputs([sources[index] for index in batch]),
                decoder_input_ids=self.tensor([self.opening] * len(batch)),
                max_new_tokens=min(max(limits[index] for index in batch), self.longest_target) + 1,
                num_beams=beams,
                prefix_allowed_tokens_fn=next_pieces if allowed else None,
            ).tolist()
            written = {}
            for index, row in zip(batch, rows, strict=True):
                ids = [*row[len(self.opening) :][: min(limits[index], self.longest_target)], self.end]
                written[index] = self._rate(sources[index], ids[: ids.index(self.end)])
            return written

        place = self.device.place
        budget = _CPU_PIECES if place.type == "cpu" else _GPU_PIECES
        outputs: dict[int, Generated] = {}
        sizes = [(len(source) + _EXTRA_PIECES) * beams for source in sources]
        with torch.autocast("cpu", enabled=False):
            for batch in padded_batches(sizes, lambda rows, size: rows * size <= budget):
                for written in run_halving(write, batch, place):
                    outputs.update(written)
        return [outputs[index] for index in range(len(sources))]

    @property
    def longest_target(self) -> int:
        """The most pieces that the decoder can write."""
        positions = getattr(self.network.config, "max_position_embeddings", None) or 4096
        return int(positions) - len(self.opening) - 1

    def _rate(self, source: list[int], target: list[int]) -> Generated:
        """The target with the log-probability of each of its pieces."""
        with self.device.autocast():
            logits, gold = self._target_logits([source], [target])
        return Generated(target, (-nn.functional.cross_entropy(logits, gold, reduction="none"))[:-1].tolist())

    def _target_logits(self, sources: Sequence[list[int]], targets: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        """Teacher forcing: the logits [pieces, vocabulary] at every target and end piece, and those ids [pieces]."""
        inputs = padded([[*self.opening, *target] for target in targets], self.network.config.pad_token_id)
        first, length = len(self.opening) - 1, len(inputs[0])
        if length > self.longest_target + len(self.opening):
            raise ModelError(
                f"A sentence with its markup has {length} pieces, more than {self.context.backbone} can write. "
                "Shorten the type names, or split the longest sentences."
            )
        reads = self.tensor([row * length + first + i for row, t in enumerate(targets) for i in range(len(t) + 1)])
        token = _wanted_positions.set(reads)
        try:
            output = self.network(**self.source_inputs(sources), decoder_input_ids=self.tensor(inputs), use_cache=False)
        finally:
            _wanted_positions.reset(token)
        return output.logits.float(), self.tensor([id_ for target in targets for id_ in (*target, self.end)])


def _keep_wanted_positions(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """A hook that keeps padding out of the output layer, which is a third of the decoder's work.

    Within `_target_logits`, the layer's input goes from [batch, length, width] to [wanted positions, width].
    """
    positions = _wanted_positions.get()
    return inputs[0] if positions is None else inputs[0].flatten(0, 1)[positions]
