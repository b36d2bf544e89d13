"""What a method is: settings, and the steps from sentences to a scorer. It holds no weights and needs no torch."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from fffner.config.base import given_keys, merge, unknown
from fffner.config.languages import ENCODERS
from fffner.config.method import MethodSettings
from fffner.encoders import BLOCK_FAMILIES, position_count
from fffner.encoders.pieces import Pieces, chunks
from fffner.errors import ConfigError
from fffner.methods import get_method
from fffner.methods.scorer import Parts, Scorer, TorchScorer
from fffner.records import Range, Record
from fffner.storage.documents import Document
from fffner.text.sentences import Sentence, Splitting

if TYPE_CHECKING:
    from fffner.encoders.device import Device
    from fffner.methods.network import Network

logger = logging.getLogger(__name__)

S = TypeVar("S", bound=MethodSettings)

BERT = "google-bert/bert-base-uncased"
# The training settings in the paper's Table 5 (Appendix C), for the tagger and for FFF-NER.
TABLE_5 = {"learning_rate": 2e-5, "weight_decay": 0.0, "warmup": 0.0, "freeze_embeddings": False}
# The pieces of a row that are not the sentence's: the start and end pieces, and a span's markers.
_RESERVED_PIECES = 12
_UNLABELLED_FILE = "unlabelled.json"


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
    """All that a method's network is built from."""

    method: str
    backbone: str
    settings: S
    label_names: Mapping[str, str]
    device: "Device"
    seed: int = 0
    splitting: Splitting = field(default_factory=Splitting)
    # The folder of a model that is being loaded. Its networks take the place of the backbone.
    saved: Path | None = None
    # Whether the user has named the backbone.
    is_named: bool = False
    # Frozen encoders that are loaded already, by name.
    encoders: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def labels(self) -> list[str]:
        return sorted(self.label_names)

    @property
    def source(self) -> str:
        """Where the backbone is loaded from."""
        return self.backbone if self.saved is None else str(self.saved / "backbone")

    @cached_property
    def config(self) -> Any:
        from fffner.encoders.loading import load_config  # needs torch

        return load_config(self.source)

    @cached_property
    def pieces(self) -> Pieces:
        from fffner.encoders.loading import shared_pieces  # needs torch

        return shared_pieces(self.source)

    @property
    def piece_limit(self) -> int:
        """The most pieces in a sentence that the method trains on or scores."""
        return min(get_method(self.method).window, position_count(self.config) - _RESERVED_PIECES)

    def changed(self, **fields: Any) -> Self:
        """As `replace`, for the same backbone: its configuration and tokenizer are not loaded again."""
        context = replace(self, **fields)
        vars(context).update(config=self.config, pieces=self.pieces)
        return context

    def check_labels(self, labels: Iterable[str], setting: str) -> None:
        """Refuse a setting that is keyed by a type that the training data lacks."""
        if absent := [label for label in labels if label not in self.label_names]:
            raise ConfigError(f"{setting}: {unknown('type', absent[0], self.labels)}")


class Method(ABC, Generic[S]):
    """A way to recognise entities. Training calls these steps in order, and each may read these sections of settings:

    - `propose`: `propose`.
    - `epoch_count` and `sample`: `propose`, `sample` and `model`.
    - `source_task` and `train`: all.
    """

    settings_class: ClassVar[type[MethodSettings]] = MethodSettings
    # What each recipe changes in the defaults of `settings_class`.
    recipes: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    scorer_class: ClassVar[type[Scorer]] = TorchScorer
    default_backbone: ClassVar[str] = BERT
    # The longest sentence, in pieces. Longer ones are cut into windows.
    window: ClassVar[int] = 256

    def propose(self, context: MethodContext[S], sentences: Sequence[Sentence], out: Path) -> None:
        """Work done with the frozen backbone before training. What it writes to `out` reaches `sample` and `train`."""

    def sample(
        self, context: MethodContext[S], sentences: Sequence[Sentence], proposal: Path, random: np.random.Generator
    ) -> Iterator[Epoch]:
        """Each epoch's steps. By default, the whole sentences in a fresh order."""
        examples = [Example(index) for index in range(len(sentences))]
        for _ in range(self.epoch_count(context.settings)):
            yield shuffled_steps(examples, context.settings.sample.batch_size, random)

    def source_task(self, context: MethodContext[S]) -> tuple[MethodContext[Any], Sequence[Record]] | None:
        """Another method to train first, and its records. This method then starts from the weights of that one."""
        return None

    def train(
        self, context: MethodContext[S], sentences: Sequence[Sentence], proposal: Path, fit: Callable[[Any], None]
    ) -> Scorer:
        """`fit` is the trainer's: it runs the sampled steps on a network, and then calls `Network.finish`."""
        network = self.network(context).to(context.device.place)
        network.start(sentences, proposal)
        fit(network)
        return self.load(network.parts())

    def load(self, parts: Parts) -> Scorer:
        return self.scorer_class(parts)

    @abstractmethod
    def network(self, context: MethodContext[S]) -> "Network[S]":
        """New weights on the pretrained backbone. A baseline sets this to its network's class."""

    def epoch_count(self, settings: S) -> int:
        return settings.sample.epochs

    def workload(self, settings: S, train: Sequence[tuple[int, int]], test: Sequence[int], types: int) -> Workload:
        """`train` holds (words, entities) for each training sentence, and `test` the words of each test sentence."""
        return Workload(self.epoch_count(settings) * sum(words for words, _ in train), sum(test))

    def parse_settings(self, values: Mapping[str, Any], where: str) -> Any:
        """The recipe's settings, with `values` laid over them."""
        recipe = str(values.get("recipe") or "fast")
        return self.settings_class.parse(merge(self.recipes.get(recipe, {}), values), where)

    def own_backbone(self, settings: S) -> str:
        """The backbone where the user has named none."""
        return self.default_backbone if settings.propose.language == "english" else ENCODERS["multilingual"].backbone

    def own_encoders(self, settings: S) -> list[str]:
        """That backbone, and any other network that the method loads with it."""
        return [self.own_backbone(settings)]

    def reads_unlabelled(self, settings: S) -> bool:
        """Whether it learns from the sentences of `read_unlabelled`."""
        return False

    def for_named_backbone(self, settings: S) -> S:
        """The settings as they apply where the user has named the backbone."""
        return settings

    def warn_of_unused_settings(
        self, values: Mapping[str, Any], where: str, context: MethodContext[S] | None = None
    ) -> None:
        """Log a warning for each setting in `values` that has no effect.

        Settings whose effect depends on the backbone or the labels are checked only if `context` is given.
        """
        settings = self.parse_settings(values, where)
        for key in given_keys(values):
            if reason := self.why_unused(key, settings, context):
                logger.warning("%s: %s has no effect, because %s.", where, key, reason)

    def why_unused(self, key: str, settings: S, context: MethodContext[S] | None) -> str | None:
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


def shuffled_steps(examples: Sequence[Example], batch_size: int, random: np.random.Generator) -> Epoch:
    return list(chunks((examples[index] for index in random.permutation(len(examples))), batch_size))


class _Unlabelled(Document):
    sentences: list[tuple[str, ...]]


def write_unlabelled(sentences: Iterable[Sentence], proposal: Path) -> None:
    _Unlabelled(sentences=[sentence.words for sentence in sentences]).write(proposal / _UNLABELLED_FILE)


def read_unlabelled(proposal: Path) -> list[Sentence]:
    if not (proposal / _UNLABELLED_FILE).exists():
        return []
    return [Sentence(words, ()) for words in _Unlabelled.read(proposal / _UNLABELLED_FILE).sentences]
