"""What prediction needs of a method. It imports no torch, so an exported model can provide it too."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from fffner.config.base import merge
from fffner.config.method import MethodSettings
from fffner.encoders.pieces import Pieces
from fffner.records import Record
from fffner.text.sentences import Sentence, Splitting, prediction_sentences

_CPU_WORDS = 2048


class Scored(NamedTuple):
    """A range of a sentence's words, its most likely type, and the probability that it is an entity."""

    start: int
    end: int
    label: str
    score: float


class Scorer(ABC):
    """Gives sentences their scored spans, from any number of threads."""

    settings_class: ClassVar[type[MethodSettings]] = MethodSettings
    # What each recipe changes in the defaults of `settings_class`.
    recipes: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    # Whether it classifies candidate spans one by one. Such a method learns nested entities; others, the outermost.
    judges_spans: ClassVar[bool] = False

    pieces: Pieces
    splitting: Splitting
    # How often `score` met each event that is reported to users, such as a malformed output.
    counts: Counter[str]

    @classmethod
    def parse_settings(cls, values: Mapping[str, Any], where: str) -> MethodSettings:
        """The recipe's settings, with `values` laid over them."""
        recipe = str(values.get("recipe") or "fast")
        return cls.settings_class.parse(merge(cls.recipes.get(recipe, {}), values), where)

    @property
    def threshold(self) -> float:
        """The default threshold. A method that decodes by itself keeps all that it returns."""
        return 0.0

    @property
    @abstractmethod
    def longest_sentence(self) -> int:
        """The most pieces in a sentence that `score` takes."""

    @property
    def words_at_once(self) -> int:
        """The words to hand to `score_batch`: enough to fill the network's batches, few enough to stream."""
        return _CPU_WORDS

    def split(self, record: Record) -> Iterator[Sentence]:
        """The record's sentences, as `score` takes them."""
        return prediction_sentences(record, self.pieces.size, self.longest_sentence, self.splitting)

    @abstractmethod
    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        """Each sentence's candidates. They may overlap, and may score below the threshold."""

    def score_batch(self, sentences: Sequence[Sentence]) -> Iterable[list[Scored]]:
        """`score`, with whatever must be set up around it. Prediction calls this."""
        return self.score(sentences)
