"""TemplateNER: the decoder rates "SPAN is a TYPE entity" against "SPAN is not a named entity"."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field

from fffner.encoders.device import run_halving
from fffner.methods.base import Epoch, Example, MethodContext, Workload, shuffled_steps
from fffner.methods.baselines.generative import (
    Generative,
    GenerativeNetwork,
    GenerativeSampleSettings,
    GenerativeSettings,
)
from fffner.methods.scorer import Scored
from fffner.methods.spans import all_spans, negative_spans
from fffner.text.sentences import Sentence

MAX_WORDS = 8
_NEGATIVES_FOR_AN_ENTITY = 1.5

Statement = tuple[int, int, str | None]  # a span, and its type or None for "no entity"


class TemplateSampleSettings(GenerativeSampleSettings):
    epochs: int = Field(default=15, ge=1)
    batch_size: int = Field(default=16, ge=1)


class TemplateSettings(GenerativeSettings):
    sample: TemplateSampleSettings = TemplateSampleSettings()


@dataclass
class _Node:
    """A node in the prefix tree of the statements' pieces.

    `starts` holds the first word of each span whose statement passes through it, and `complete` those that end at it.
    """

    children: dict[int, "_Node"] = field(default_factory=dict)
    starts: set[int] = field(default_factory=set)
    complete: list[Statement] = field(default_factory=list)


def best_at_each_start(probabilities: Mapping[Statement, float]) -> list[Scored]:
    """Each word keeps the most probable statement that starts there, unless that says "no entity"."""
    best = {statement[0]: statement for statement in sorted(probabilities, key=probabilities.__getitem__)}
    return [Scored(a, b, label, probabilities[a, b, label]) for a, b, label in best.values() if label is not None]


class TemplateNetwork(GenerativeNetwork[TemplateSettings]):
    def __init__(self, context: MethodContext[TemplateSettings]) -> None:
        super().__init__(context)
        self.endings: dict[str | None, list[int]] = {None: self.pieces.of_phrase("is not a named")}
        for label, name in self.type_names(str).items():
            article = "an" if context.label_names[label][:1].lower() in "aeiou" else "a"
            self.endings[label] = [*self.pieces.of_phrase(f"is {article}"), *name]
        # Older releases of transformers call the decoder's cache `past_key_values`.
        self.cache_key = "cache" if "cache" in signature(self.network.forward).parameters else "past_key_values"

    def pair(self, example: Example) -> tuple[list[int], list[int]]:
        ids, bounds = self.pieces.encode(self.sentences[example.sentence].words)
        start, end = example.range
        return ids, [*ids[bounds[start] : bounds[end]], *self.endings[example.label], *self.pieces.of_word("entity")]

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        return [best_at_each_start(self.rate(sentence)) for sentence in sentences]

    def rate(self, sentence: Sentence) -> dict[Statement, float]:
        """The probability of each statement that could be the best at its start, up to but without "entity".

        If memory runs out, the spans are rated in several passes, each for a part of the words that start them.
        """
        parts = run_halving(partial(self._rate_spans, sentence), range(len(sentence.words)), self.device.place)
        return {statement: probability for part in parts for statement, probability in part.items()}

    def _rate_spans(self, sentence: Sentence, starts: Sequence[int]) -> dict[Statement, float]:
        """As `rate`, for the spans whose first word is in `starts`.

        The statements form a tree, which the decoder walks one level at a time. A probability only falls along a
        path, so a path is dropped once it is below a finished statement of the same start: the result is exact.
        """
        ids, bounds = self.pieces.encode(sentence.words)
        root = _Node()
        for start, end in all_spans(len(sentence.words), MAX_WORDS).tolist():
            if start not in starts:
                continue
            for label, ending in self.endings.items():
                node = root
                for id_ in (*ids[bounds[start] : bounds[end]], *ending):
                    node = node.children.setdefault(id_, _Node())
                    node.starts.add(start)
                node.complete.append((start, end, label))
        encoded = self.network.get_encoder()(**self.source_inputs([ids])).last_hidden_state
        rated: dict[Statement, float] = {}
        best = [-math.inf] * len(sentence.words)
        level, inputs, cache = [(root, 0.0)], [self.opening], None
        while True:
            output = self.network(
                encoder_outputs=(encoded.expand(len(level), -1, -1),),
                decoder_input_ids=self.tensor(inputs),
                use_cache=True,
                **{self.cache_key: cache},
            )
            edges = [(row, id_) for row, (node, _) in enumerate(level) for id_ in node.children]
            logits = output.logits[:, -1].float()
            rows, pieces = self.tensor(edges).T
            steps = (logits[rows, pieces] - torch.logsumexp(logits, -1)[rows]).tolist()
            reached = [(level[r][0].children[id_], level[r][1] + s) for (r, id_), s in zip(edges, steps, strict=True)]
            for node, total in reached:
                for statement in node.complete:
                    rated[statement] = math.exp(total)
                    best[statement[0]] = max(best[statement[0]], total)
            kept = [i for i, (n, total) in enumerate(reached) if n.children and any(total > best[s] for s in n.starts)]
            if not kept:
                return rated
            level, inputs, cache = [reached[i] for i in kept], [[edges[i][1]] for i in kept], output[self.cache_key]
            cache.reorder_cache(rows[self.tensor(kept)])


class Template(Generative[TemplateSettings]):
    settings_class = TemplateSettings
    recipes: ClassVar = {
        "paper": {
            "sample": {"epochs": 20, "batch_size": 100},
            "train": {"learning_rate": 4e-5, "warmup": 0.06, "weight_decay": 0.0, "freeze_embeddings": False},
        }
    }
    network = TemplateNetwork

    def workload(
        self, settings: TemplateSettings, train: Sequence[tuple[int, int]], test: Sequence[int], types: int
    ) -> Workload:
        examples = sum((1 + _NEGATIVES_FOR_AN_ENTITY) * entities * (words / 2 + 6) for words, entities in train)
        return Workload(settings.sample.epochs * examples, 30 * sum(test))

    def sample(
        self,
        context: MethodContext[TemplateSettings],
        sentences: Sequence[Sentence],
        proposal: Path,
        random: np.random.Generator,
    ) -> Iterator[Epoch]:
        positives = [Example(index, *entity) for index, s in enumerate(sentences) for entity in s.entities]
        pool = [Example(i, *span) for i, s in enumerate(sentences) for span in negative_spans(s, MAX_WORDS).tolist()]
        count = min(len(pool), round(_NEGATIVES_FOR_AN_ENTITY * len(positives)))
        for _ in range(context.settings.sample.epochs):
            negatives = [pool[index] for index in random.choice(len(pool), count, replace=False)]
            yield shuffled_steps(positives + negatives, context.settings.sample.batch_size, random)
