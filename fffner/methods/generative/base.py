"""What the encoder-decoder methods share: the token loss, type names, and batched generation."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import torch
from pydantic import Field
from torch import Tensor, nn
from transformers import GenerationConfig

from fffner.backbones.encoder import batches, padded
from fffner.config.base import Settings
from fffner.config.method import MethodSettings, SampleSettings, TrainSettings
from fffner.errors import ModelError
from fffner.methods.base import Example, Method, MethodContext, Step, Workload

BART = "facebook/bart-base"
# Source pieces, times beams, that are generated at once.
_CPU_PIECES, _GPU_PIECES = 1500, 30_000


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


class Output(NamedTuple):
    """Generated pieces, without the frame, and the log-probability of each."""

    ids: list[int]
    log_probabilities: list[float]


class Generative(Method[G]):
    default_backbone = BART
    window: ClassVar[int] = 128

    def __init__(self, context: MethodContext[G]) -> None:
        super().__init__(context)
        if not context.config.is_encoder_decoder:
            raise ModelError(
                f"{context.method} needs an encoder-decoder backbone such as {BART}, not {context.backbone}."
            )
        self.network = context.network(kind="AutoModelForSeq2SeqLM")
        config = self.network.config
        self.opening: list[int] = [config.decoder_start_token_id, *self.pieces.prefix]
        self.end: int = config.eos_token_id
        # BART's own defaults ban repeated trigrams, which breaks copying, and an argument does not lift the ban.
        self.network.generation_config = GenerationConfig(
            decoder_start_token_id=self.opening[0], eos_token_id=self.end, pad_token_id=config.pad_token_id
        )

    def networks(self) -> dict[str, Any]:
        return {"backbone": self.network}

    @classmethod
    def workload(cls, settings: G, train: Sequence[tuple[int, int]], test: Sequence[int]) -> Workload:
        """Markup lengthens the target, and writing piece by piece costs several times a forward pass."""
        epoch = sum(words + 3 * entities for words, entities in train)
        return Workload(settings.sample.epochs * epoch, 10 * getattr(settings.model, "beams", 1) * sum(test))

    @abstractmethod
    def pair(self, example: Example) -> tuple[list[int], list[int]]:
        """An example's source and target pieces, without their frames."""

    def loss(self, examples: Sequence[Example], step: Step) -> Tensor:
        """Cross-entropy, averaged over the step's target pieces. Padding takes no part."""
        sources, targets = zip(*map(self.pair, examples), strict=True)
        logits, gold = self._forced(sources, targets)
        total = sum(len(self.pair(example)[1]) + 1 for example in step)
        smoothing = self.settings.train.label_smoothing
        return nn.functional.cross_entropy(logits, gold, reduction="sum", label_smoothing=smoothing) / total

    def type_names(self, spell: Callable[[str], str]) -> dict[str, list[int]]:
        """Each label's readable name as pieces. Names that would look alike to the model get a number."""
        names: dict[str, list[int]] = {}
        for number, label in enumerate(self.labels, 1):
            ids = self.pieces.of_phrase(spell(self.context.label_names[label]))
            names[label] = ids if ids and ids not in names.values() else [*ids, *self.pieces.of_word(str(number))]
        return names

    def source_inputs(self, sources: Sequence[Sequence[int]]) -> dict[str, Tensor]:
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
    ) -> list[Output]:
        """Write up to `limits[i]` pieces for source `i`. `allowed(i, pieces so far)` may restrict the next one.

        On a CPU this runs in float32: there, bfloat16's rounding would let a batch's padding change a close choice.
        """
        on_cpu = self.context.device.place.type == "cpu"
        order = sorted(range(len(sources)), key=lambda index: len(sources[index]))
        outputs: dict[int, Output] = {}
        with torch.autocast("cpu", enabled=False):
            for batch in batches(
                order, lambda i: (len(sources[i]) + 8) * beams, _CPU_PIECES if on_cpu else _GPU_PIECES
            ):

                def next_pieces(row: int, ids: Tensor, batch: list[int] = batch) -> list[int]:
                    assert allowed is not None
                    return allowed(batch[row], tuple(ids.tolist()[len(self.opening) :])) or [self.end]

                rows = self.network.generate(
                    **self.source_inputs([sources[index] for index in batch]),
                    decoder_input_ids=self.tensor([self.opening] * len(batch)),
                    max_new_tokens=min(max(limits[index] for index in batch), self.longest_target) + 1,
                    num_beams=beams,
                    prefix_allowed_tokens_fn=next_pieces if allowed else None,
                ).tolist()
                for index, row in zip(batch, rows, strict=True):
                    ids = [*row[len(self.opening) :][: limits[index]], self.end]
                    outputs[index] = self._rate(sources[index], ids[: ids.index(self.end)])
        return [outputs[index] for index in range(len(sources))]

    @property
    def longest_target(self) -> int:
        positions = getattr(self.network.config, "max_position_embeddings", None) or 4096
        return int(positions) - len(self.opening) - 1

    def _rate(self, source: list[int], target: list[int]) -> Output:
        with self.context.device.autocast():
            logits, gold = self._forced([source], [target])
        return Output(target, (-nn.functional.cross_entropy(logits, gold, reduction="none"))[:-1].tolist())

    def _forced(self, sources: Sequence[list[int]], targets: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        """The logits [pieces, vocabulary] for every target piece and end piece, and those pieces."""
        inputs = padded([[*self.opening, *target] for target in targets], self.network.config.pad_token_id)
        first, length = len(self.opening) - 1, len(inputs[0])
        if length > self.longest_target + len(self.opening):
            raise ModelError(
                f"A sentence with its markup has {length} pieces, more than {self.context.backbone} can write. "
                "Shorten the type names, or split the longest sentences."
            )
        reads = self.tensor([row * length + first + i for row, t in enumerate(targets) for i in range(len(t) + 1)])
        # The output layer is a third of the decoder's work: keep padding out of it.
        with self.network.get_output_embeddings().register_forward_pre_hook(
            lambda _, args: args[0].flatten(0, 1)[reads]
        ):
            output = self.network(**self.source_inputs(sources), decoder_input_ids=self.tensor(inputs), use_cache=False)
        return output.logits.float(), self.tensor([id_ for target in targets for id_ in (*target, self.end)])
