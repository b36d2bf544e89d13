"""FFF-NER as a method: its settings, and the spans that it trains on."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt
from safetensors.numpy import load_file

from fffner.config.base import Settings
from fffner.config.languages import ENCODERS
from fffner.config.method import SampleSettings
from fffner.encoders import BLOCK_FAMILIES
from fffner.methods.base import TABLE_5, Epoch, Example, MethodContext, Step, Workload, shuffled_steps
from fffner.methods.fff.scoring import FffScorer
from fffner.methods.probe.method import EncoderSettings, Layers, WithEncoders, WithProbe
from fffner.methods.spans import Spans, negative_spans
from fffner.text.sentences import Sentence

# The file in a proposal that holds the fitted probe and the ranked negative spans.
PROBE_FILE = "probe.safetensors"
# A span with its markers is about as many pieces as this many words.
_SPAN_WORDS = 7
# The paper counts an entity as ten words, CoNLL's ratio of words to entities.
_WORDS_FOR_AN_ENTITY = 10
# By default the epochs together read no more sentences than the largest of these gives. Training then takes no longer
# than a tagger's, and a five-shot fold has all its epochs however many types it has.
_READINGS = 400
_READINGS_FOR_A_TYPE = 25
_SHARE_READ = 1 / 3
_PROBE_SETTINGS = (
    *("propose.layers", "propose.second", "propose.second_layers"),
    *("sample.negatives", "model.cutoff", "model.probe_weight"),
)


class ProposeSettings(EncoderSettings):
    # Which spans the heads train on and score: those that the probe ranks highest, or all, as in the paper.
    candidates: Literal["probe", "all"] = "probe"
    # The recipe freezes these, so the probe needs no copy of them.
    layers: Layers = (6, 8)


class SpanSampleSettings(SampleSettings):
    epochs: int = Field(default=5, ge=1)
    batch_size: int = Field(default=24, ge=1)
    # With the probe: the negative spans drawn for each entity.
    negatives: int = Field(default=4, ge=1)
    # Without the probe: alpha * (words + 10 * entities) negative spans are drawn for each sentence.
    alpha: float = Field(default=3, gt=0)


class SpanModelSettings(Settings):
    context: Literal["separate", "shared"] = "shared"
    max_span_words: PositiveInt | None = None
    # The probe's probability that makes a span a candidate. None derives it from the training data.
    cutoff: float | None = Field(default=None, gt=0, lt=1)
    # The probe's share in every candidate's logits; the heads have the rest. None derives both from the training data.
    probe_weight: float | None = Field(default=None, ge=0, le=1)
    # None derives it from the training data.
    threshold: float | None = Field(default=None, ge=0, le=1)


class FffSettings(WithEncoders):
    """The defaults are those of the fast recipe."""

    propose: ProposeSettings = ProposeSettings()
    sample: SpanSampleSettings = SpanSampleSettings()
    model: SpanModelSettings = SpanModelSettings()

    @property
    def uses_probe(self) -> bool:
        return self.propose.candidates == "probe"


FAST_RECIPE = {"train": {"learning_rate": 1e-4, "freeze_layers": 8, "attention_dropout": False}}
PAPER_RECIPE = {
    "propose": {"candidates": "all"},
    "sample": {"epochs": 30, "batch_size": 32},
    "train": TABLE_5,
    "model": {"context": "separate", "threshold": 0.5},
}


class Fff(WithProbe[FffSettings]):
    settings_class = FffSettings
    recipes: ClassVar = {"fast": FAST_RECIPE, "paper": PAPER_RECIPE}
    scorer_class = FffScorer

    def default_encoders(self, propose: EncoderSettings) -> list[str]:
        return ENCODERS[propose.language].of_fff(propose.outside_labels)

    def network(self, context: MethodContext[FffSettings]) -> Any:
        from fffner.methods.fff.network import FffNetwork  # needs torch

        return FffNetwork(context)

    def reads_unlabelled(self, settings: FffSettings) -> bool:
        return settings.uses_probe

    def why_unused(self, key: str, settings: FffSettings, context: MethodContext[FffSettings] | None) -> str | None:
        if key == "sample.alpha" and settings.uses_probe:
            return "propose.candidates is 'probe', so sample.negatives sets the number of negative spans"
        if key in _PROBE_SETTINGS and not settings.uses_probe:
            return "it applies to the probe, and propose.candidates is 'all'"
        if context and key == "model.context" and settings.model.context == "shared" and not shares_rows(context):
            return f"a {context.config.model_type} backbone cannot share one row among several spans"
        return super().why_unused(key, settings, context)

    def workload(
        self, settings: FffSettings, train: Sequence[tuple[int, int]], test: Sequence[int], types: int
    ) -> Workload:
        def row_words(words: int, spans: float) -> float:
            shared = settings.model.context == "shared"
            return 2 * words + spans * _SPAN_WORDS if shared else spans * (words + _SPAN_WORDS)

        if settings.uses_probe:
            drawn = [settings.sample.negatives * max(1, entities) for _, entities in train]
            passes = len(self.own_encoders(settings))
            scoring = sum(passes * words + row_words(words, words / 6) for words in test)
        else:
            drawn = [min(paper_count(n, e, settings.sample.alpha), n * (n + 1) // 2) for n, e in train]
            cap = settings.model.max_span_words
            scoring = sum(row_words(words, words * min((words + 1) / 2, cap or words)) for words in test)
        epoch = sum(row_words(words, entities + count) for (words, entities), count in zip(train, drawn, strict=True))
        return Workload(readings(settings, len(train), types) / max(1, len(train)) * epoch, scoring)

    def propose(self, context: MethodContext[FffSettings], sentences: Sequence[Sentence], out: Path) -> None:
        from fffner.methods.fff.network import fit_probe  # needs torch

        if context.settings.uses_probe:
            fit_probe(context, sentences, out)

    def sample(
        self,
        context: MethodContext[FffSettings],
        sentences: Sequence[Sentence],
        proposal: Path,
        random: np.random.Generator,
    ) -> Iterator[Epoch]:
        settings, cap = context.settings.sample, context.settings.model.max_span_words
        ranked = ranked_negatives(proposal) if context.settings.uses_probe else None

        def draw_negatives(index: int, sentence: Sentence) -> Spans:
            # Built anew for each draw: the spans and weights of all sentences together may not fit in memory.
            if ranked is None:
                pool = negative_spans(sentence, cap)
                weights = overlap_weights(sentence, pool)
                count = paper_count(len(sentence.words), len(sentence.entities), settings.alpha)
            else:
                pool = ranked[index][ranked[index][:, 1] - ranked[index][:, 0] <= (cap or np.inf)]
                weights = rank_weights(len(pool))
                count = settings.negatives * max(1, len(sentence.entities))
            return draw(pool, weights, count, random)

        for chosen in _epoch_sentences(context.settings, len(sentences), len(context.labels), random):
            groups = [
                [Example(index, *entity) for entity in sentences[index].entities]
                + [Example(index, *span) for span in draw_negatives(index, sentences[index]).tolist()]
                for index in chosen
            ]
            if shares_rows(context):
                yield sentence_steps(groups, settings.batch_size, random)
            else:
                yield shuffled_steps([example for group in groups for example in group], settings.batch_size, random)


def shares_rows(context: MethodContext[FffSettings]) -> bool:
    """Whether several spans of a sentence share a row."""
    return context.settings.model.context == "shared" and context.config.model_type in BLOCK_FAMILIES


def readings(settings: FffSettings, sentences: int, types: int) -> int:
    """How many sentences all epochs read together. With many, the probe is good already and the heads need few."""
    every = settings.sample.epochs * sentences
    if "epochs" in settings.sample.model_fields_set or not settings.uses_probe:
        return every
    return min(every, max(_READINGS, _READINGS_FOR_A_TYPE * types, int(_SHARE_READ * sentences)))


def _epoch_sentences(settings: FffSettings, sentences: int, types: int, random: np.random.Generator) -> list[list[int]]:
    """The indices of each epoch's sentences. If an epoch cannot have them all, they take turns."""
    epochs, count = settings.sample.epochs, readings(settings, sentences, types)
    order = np.arange(sentences) if count == epochs * sentences else random.permutation(sentences)
    return [part.tolist() for part in np.array_split(np.resize(order, count), epochs)]


def sentence_steps(groups: Sequence[Step], batch_size: int, random: np.random.Generator) -> Epoch:
    """Steps of whole sentences, so that their spans can share a row. A step closes once it has `batch_size` spans."""
    steps: Epoch = [[]]
    for index in random.permutation(len(groups)):
        if len(steps[-1]) >= batch_size:
            steps.append([])
        steps[-1] += groups[index]
    return steps


def ranked_negatives(proposal: Path) -> list[Spans]:
    """For each training sentence, the spans that are no entity, the most entity-like first."""
    arrays = load_file(proposal / PROBE_FILE)
    return np.split(arrays["negatives"], arrays["ends"][:-1])


def paper_count(words: int, entities: int, alpha: float) -> int:
    """How many negative spans the paper draws from a sentence."""
    return int(alpha * (words + _WORDS_FOR_AN_ENTITY * entities))


def overlap_weights(sentence: Sentence, spans: Spans) -> NDArray[np.float64]:
    """The paper's weight: exp(c / length), for a span with c words that lie in entities."""
    inside = np.zeros(len(sentence.words) + 1)
    for start, end, _ in sentence.entities:
        inside[start + 1 : end + 1] = 1
    totals = inside.cumsum()
    return np.exp((totals[spans[:, 1]] - totals[spans[:, 0]]) / (spans[:, 1] - spans[:, 0]))


def rank_weights(count: int) -> NDArray[np.float64]:
    """The weights of spans that the probe has ranked, most entity-like first."""
    return (np.arange(count) + 2.0) ** -1.5


def draw(spans: Spans, weights: NDArray[np.float64], count: int, random: np.random.Generator) -> Spans:
    """A weighted subset, without replacement. A short sentence may have fewer than `count` spans to give."""
    if count >= len(spans):
        return spans
    return spans[random.choice(len(spans), count, replace=False, p=weights / weights.sum())]
