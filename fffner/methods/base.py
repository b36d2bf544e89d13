"""The one method interface. Training, saving, loading and decoding are shared by all methods."""

import logging
import threading
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from fffner.config.base import given_keys, unknown
from fffner.config.languages import ENCODERS
from fffner.config.method import MethodSettings
from fffner.encoders.device import Device, run_halving, use_one_thread_after_fork
from fffner.encoders.encoder import BLOCK_FAMILIES, to_device
from fffner.encoders.loading import load_config, load_network, position_count, shared_pieces
from fffner.encoders.pieces import Pieces, chunks
from fffner.errors import ConfigError
from fffner.methods.scorer import Scored, Scorer
from fffner.records import Range, Record
from fffner.storage.documents import Document
from fffner.text.sentences import Sentence, Splitting

# The training settings in the paper's Table 5 (Appendix C), for the tagger and for FFF-NER.
TABLE_5 = {"learning_rate": 2e-5, "weight_decay": 0.0, "warmup": 0.0, "freeze_embeddings": False}

_FILE = "unlabelled.json"

logger = logging.getLogger(__name__)

S = TypeVar("S", bound=MethodSettings)

BERT = "google-bert/bert-base-uncased"
# The pieces of a row that are not the sentence's: the start and end pieces, and a span's markers.
_RESERVED_PIECES = 12
# `Scorer.words_at_once` on a GPU.
_GPU_WORDS = 32_768
# One lock serves all methods, as an instance that held a lock could not be pickled.
_COUNTS_LOCK = threading.Lock()


class _Unlabelled(Document):
    sentences: list[tuple[str, ...]]


def write_unlabelled(sentences: Iterable[Sentence], prepared: Path) -> None:
    _Unlabelled(sentences=[sentence.words for sentence in sentences]).write(prepared / _FILE)


def read_unlabelled(prepared: Path) -> list[Sentence]:
    if not (prepared / _FILE).exists():
        return []
    return [Sentence(words, ()) for words in _Unlabelled.read(prepared / _FILE).sentences]


class Example(NamedTuple):
    """One training example: a range of words in the sentence with that index, or the whole sentence.

    A range without a label is a negative example. A whole sentence's label, if any, is the type it was drawn for.
    """

    sentence: int
    start: int | None = None
    end: int | None = None
    label: str | None = None

    @property
    def range(self) -> Range:
        assert self.start is not None and self.end is not None, "a whole sentence has no range"
        return self.start, self.end


Step = list[Example]
Epoch = list[Step]


class Workload(NamedTuple):
    """A rough count of the words that pass through the backbone, for a dry run's estimate."""

    training: float
    scoring: float


@dataclass(frozen=True)
class MethodContext(Generic[S]):
    """All that a method is built from. `saved` is a model folder, whose networks then stand in for the backbone."""

    method: str
    backbone: str
    settings: S
    label_names: Mapping[str, str]
    device: Device = field(default_factory=Device.choose)
    seed: int = 0
    saved: Path | None = None
    # Whether the user has named the backbone.
    is_named: bool = False
    # The frozen encoders of a loaded model, by name, for a new probe to share.
    encoders: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def labels(self) -> list[str]:
        return sorted(self.label_names)

    @cached_property
    def config(self) -> Any:
        return load_config(self._source("backbone"))

    @cached_property
    def pieces(self) -> Pieces:
        return shared_pieces(self._source("backbone"))

    def changed(self, **fields: Any) -> Self:
        """As `replace`, for the same backbone: its configuration and tokenizer are not loaded again."""
        context = replace(self, **fields)
        vars(context).update(config=self.config, pieces=self.pieces)
        return context

    def network(self, name: str = "backbone", kind: str = "AutoModel") -> Any:
        """A copy of the backbone. `name` is its key in `Method.networks`, and `kind` a transformers auto class."""
        return load_network(self._source(name), kind)

    def check_labels(self, labels: Iterable[str], setting: str) -> None:
        """Refuse a setting that is keyed by a type that the training data lacks."""
        if absent := [label for label in labels if label not in self.label_names]:
            raise ConfigError(f"{setting}: {unknown('type', absent[0], self.labels)}")

    def _source(self, name: str) -> str:
        return self.backbone if self.saved is None else str(self.saved / name)


class SourceTask(NamedTuple):
    """Another method to train first, on other records. The method that asked for it then starts from its weights."""

    context: MethodContext[Any]
    records: Sequence[Record]


class Method(nn.Module, Scorer, Generic[S]):
    """A way to recognise entities. Training calls its hooks in this order, and each may read these settings:

    - `piece_limit` and `prepare`: `propose`.
    - `epoch_count` and `draw`: `propose`, `sample` and `model`.
    - `source_task`, then on an instance `start`, `transfer_from`, `loss` for each step, and `finish`: all.

    Prediction calls `score`, from any number of threads. It may change nothing but `counts`, through `count`.
    """

    default_backbone: ClassVar[str] = BERT
    # Whether `loss` can take part of a step, after running out of memory.
    splits_steps: ClassVar[bool] = True
    # The longest sentence, in pieces. Longer ones are cut into windows.
    window: ClassVar[int] = 256

    def __init__(self, context: MethodContext[S]) -> None:
        super().__init__()
        self.context = context
        self.settings = context.settings
        self.labels = context.labels
        self.pieces = context.pieces
        # Read now, so that prediction never goes back to the model's folder for it.
        self.config = context.config
        self.sentences: Sequence[Sentence] = ()
        self.splitting = Splitting()
        self.counts = Counter()

    def __getstate__(self) -> dict[str, Any]:
        """A pickle does not hold the training text."""
        return {**super().__getstate__(), "sentences": ()}

    @classmethod
    def own_backbone(cls, settings: S) -> str:
        """The backbone where the user has named none."""
        return cls.default_backbone if settings.propose.language == "english" else ENCODERS["multilingual"].backbone

    @classmethod
    def own_encoders(cls, settings: S) -> list[str]:
        """That backbone, and any other network that the method loads with it."""
        return [cls.own_backbone(settings)]

    @classmethod
    def reads_unlabelled(cls, settings: S) -> bool:
        """Whether it learns from the sentences of `fffner.methods.base`."""
        return False

    @classmethod
    def for_named_backbone(cls, settings: S) -> S:
        """The settings as they apply where the user has named the backbone."""
        return settings

    @classmethod
    def warn_of_unused_settings(
        cls, values: Mapping[str, Any], where: str, context: MethodContext[S] | None = None
    ) -> None:
        """Log a warning for each setting in `values` that has no effect.

        Settings whose effect depends on the backbone or the labels are checked only if `context` is given.
        """
        settings: Any = cls.parse_settings(values, where)
        for key in given_keys(values):
            if reason := cls.why_unused(key, settings, context):
                logger.warning("%s: %s has no effect, because %s.", where, key, reason)

    @classmethod
    def why_unused(cls, key: str, settings: S, context: MethodContext[S] | None) -> str | None:
        """The reason why the setting `key`, such as "sample.epochs", has no effect. None if it has one."""
        if context and key == "propose.language" and context.is_named:
            return "it picks the default encoders, and a backbone is named"
        if context and key == "train.attention_dropout" and not settings.train.attention_dropout:
            family = context.config.model_type
            return None if family in BLOCK_FAMILIES else f"a {family} backbone always applies its attention dropout"
        if context and key == "train.freeze_layers" and (twelfths := settings.train.freeze_layers):
            if context.config.model_type == "albert":
                return "the layers of an albert backbone share their weights"
            if (depth := context.config.num_hidden_layers) * twelfths < 12:
                return f"{twelfths} twelfths of the backbone's {depth} layers are less than one layer"
        return None

    @classmethod
    def piece_limit(cls, context: MethodContext[S]) -> int:
        """The most pieces in a sentence that the method trains on or scores."""
        return min(cls.window, position_count(context.config) - _RESERVED_PIECES)

    @classmethod
    def epoch_count(cls, settings: S) -> int:
        return settings.sample.epochs

    @classmethod
    def workload(cls, settings: S, train: Sequence[tuple[int, int]], test: Sequence[int]) -> Workload:
        """`train` holds (words, entities) for each training sentence, and `test` the words of each test sentence."""
        return Workload(cls.epoch_count(settings) * sum(words for words, _ in train), sum(test))

    @classmethod
    def prepare(cls, context: MethodContext[S], sentences: Sequence[Sentence], out: Path) -> None:
        """Work done with the frozen backbone before training. What it writes to `out` reaches `draw` and `start`."""

    @classmethod
    def draw(
        cls, context: MethodContext[S], sentences: Sequence[Sentence], prepared: Path, random: np.random.Generator
    ) -> Iterator[Epoch]:
        """Each epoch's steps. By default, the whole sentences in a fresh order."""
        for _ in range(cls.epoch_count(context.settings)):
            yield shuffled_steps(
                [Example(i) for i in range(len(sentences))], context.settings.sample.batch_size, random
            )

    @classmethod
    def source_task(cls, context: MethodContext[S]) -> SourceTask | None:
        """What to train before this method, if anything. The result is passed to `transfer_from`."""
        return None

    def start(self, sentences: Sequence[Sentence], prepared: Path) -> None:
        """Called before the first step, and again when a run resumes."""
        self.sentences = sentences

    def transfer_from(self, source: "Method[Any]") -> None:
        """Take over what was learned from the `source_task`: by default, the backbone's weights."""
        self.networks()["backbone"].load_state_dict(source.networks()["backbone"].state_dict())

    @abstractmethod
    def loss(self, examples: Sequence[Example], step: Step) -> Tensor:
        """The share of `step`'s loss that comes from `examples`: the shares of a step's parts add up to its loss."""

    def finish(self) -> None:
        """Called after the last step, in evaluation mode."""

    @abstractmethod
    def networks(self) -> dict[str, Any]:
        """The transformers networks by name, "backbone" among them. Each is saved as a folder of that name."""

    def views(self) -> dict[str, Any]:
        """Further networks by name, which run on the weights of `networks` and so get no folder."""
        return {}

    def tokenizers(self) -> dict[str, Any]:
        """The tokenizers, each by the name of the network in whose folder it is saved."""
        return {"backbone": self.pieces.tokenizer}

    def heads(self) -> dict[str, nn.Module]:
        """The small layers that prediction runs on the backbone's vectors, for an export that needs no torch."""
        return {}

    @property
    def longest_sentence(self) -> int:
        return self.piece_limit(self.context)

    @property
    def words_at_once(self) -> int:
        return super().words_at_once if self.context.device.place.type == "cpu" else _GPU_WORDS

    def score_batch(self, sentences: Sequence[Sentence]) -> Iterable[list[Scored]]:
        """`score` in the device's precision, on fewer sentences at a time if memory runs out."""
        use_one_thread_after_fork()
        with torch.inference_mode(), self.context.device.autocast():
            return chain.from_iterable(run_halving(self.score, sentences, self.context.device.place))

    def judge_types(self, record: Record) -> dict[Range, dict[str, float]]:
        """The probability of each type for the record's own entities, by their characters, if the method can tell."""
        return {}

    def extra_inputs(self) -> list[str]:
        """One sentence for each thing that training used besides the fold's labelled sentences."""
        return []

    def count(self, event: str, times: int = 1) -> None:
        """Add to `counts`. It is replaced by a new counter, so that another thread can read it without a lock."""
        with _COUNTS_LOCK:
            counts = self.counts.copy()
            counts[event] += times
            self.counts = counts

    def tensor(self, values: Any) -> Tensor:
        """Integers as a tensor on the method's device."""
        return to_device(values, self.context.device.place)

    def head(self, layer: nn.Module, vectors: Tensor) -> Tensor:
        """Run a small layer in float32, whatever the backbone's precision."""
        with torch.autocast(vectors.device.type, enabled=False):
            return layer(vectors)


def shuffled_steps(examples: Sequence[Example], batch_size: int, random: np.random.Generator) -> Epoch:
    return list(chunks((examples[index] for index in random.permutation(len(examples))), batch_size))
