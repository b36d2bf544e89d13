"""TANL: `[ Tom | person ] lives in [ Los Angeles | location ]`, generated freely and then aligned to the input."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import ClassVar, NamedTuple

from fffner.methods.base import Example, MethodContext
from fffner.methods.baselines.generative import (
    BeamSettings,
    Generated,
    Generative,
    GenerativeNetwork,
    GenerativeSettings,
)
from fffner.methods.scorer import Scored
from fffner.text.sentences import Sentence

# The text's brackets and bars would look like markup, so the backbone reads these in their place.
_PLAIN = str.maketrans("[]|", "()/")
# How byte-level and SentencePiece vocabularies write a space.
_SPACES = str.maketrans("Ġ▁", "  ")


class TanlSettings(GenerativeSettings):
    model: BeamSettings = BeamSettings()


class Mention(NamedTuple):
    """A range of output words with its type name. `markup` holds the character ranges of `[` and of `| name ]`."""

    start: int
    end: int
    name: str
    markup: tuple[tuple[int, int], tuple[int, int]]


def parse(output: str) -> tuple[list[str], list[Mention], bool]:
    """The output's words, its mentions, which may nest, and whether all of its markup was well formed."""
    words: list[str] = []
    mentions = []
    opened: list[tuple[int, tuple[int, int]]] = []
    well_formed = True
    for match in re.finditer(r"\|(?P<name>[^][|]*)]|[][|]|[^][| ]+", output):
        if match[0] == "[":
            opened.append((len(words), match.span()))
        elif match[0][0] not in "]|":
            words.append(match[0])
        elif opened and match["name"] is not None:
            start, bracket = opened.pop()
            mentions.append(Mention(start, len(words), " ".join(match["name"].split()), (bracket, match.span())))
        else:
            well_formed = False
            if opened and match[0] == "]":
                opened.pop()
    return words, mentions, well_formed and not opened


def align(inputs: Sequence[str], outputs: Sequence[str]) -> tuple[dict[int, int], int]:
    """The input word that each output word stands for, by least edit distance, and that distance.

    Ties prefer a match or a substitution, then skipping an input word, then skipping an output word.
    """
    if list(inputs) == list(outputs):
        return {index: index for index in range(len(inputs))}, 0
    costs = [list(range(len(outputs) + 1))]
    for i, word in enumerate(inputs, 1):
        row = [i]
        for j, output in enumerate(outputs, 1):
            row.append(min(costs[-1][j - 1] + (word != output), costs[-1][j] + 1, row[-1] + 1))
        costs.append(row)
    aligned = {}
    i, j = len(inputs), len(outputs)
    while i and j:
        if costs[i][j] == costs[i - 1][j - 1] + (inputs[i - 1] != outputs[j - 1]):
            i, j = i - 1, j - 1
            aligned[j] = i
        elif costs[i][j] == costs[i - 1][j] + 1:
            i -= 1
        else:
            j -= 1
    return aligned, costs[-1][-1]


class TanlNetwork(GenerativeNetwork[TanlSettings]):
    def __init__(self, context: MethodContext[TanlSettings]) -> None:
        super().__init__(context)
        self.names = self.type_names(lambda name: name.translate(_PLAIN))
        self.labels_by_name = {" ".join(self.spell(ids).split()): label for label, ids in self.names.items()}
        self.left, self.bar, self.right = map(self.pieces.of_word, "[|]")
        self.space = [id_ for id_ in map(self.pieces.backend.token_to_id, "Ġ▁") if id_ is not None][:1]

    def pair(self, example: Example) -> tuple[list[int], list[int]]:
        sentence = self.sentences[example.sentence]
        words = self._words(sentence)
        marked = list(words)
        for start, end, label in sentence.entities:
            marked[start] = [*self.left, *marked[start]]
            marked[end - 1] = [*marked[end - 1], *self.bar, *self.names[label], *self.right]
        return [id_ for word in words for id_ in word], [id_ for word in marked for id_ in word]

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        sources = [[id_ for word in self._words(sentence) for id_ in word] for sentence in sentences]
        markup = len(self.left + self.bar + self.right) + max(map(len, self.names.values()))
        # Room for an entity at every other word. More than that is a model that repeats itself.
        limits = [len(ids) + markup * (len(s.words) // 2 + 2) for ids, s in zip(sources, sentences, strict=True)]
        self.count("malformed outputs", 0)  # reports show this count even when it is zero
        return list(map(self.read, sentences, self.generate(sources, limits, self.settings.model.beams)))

    def read(self, sentence: Sentence, output: Generated) -> list[Scored]:
        """An entity covers its first to last aligned word. Its score is the probability of its markup."""
        spelled = [self.spell([id_]) for id_ in output.ids]
        ends = list(accumulate(map(len, spelled)))
        words, mentions, well_formed = parse("".join(spelled))
        # A token such as "12 500" comes back as two words.
        parts = [
            (i, part) for i, ids in enumerate(self._words(sentence)) for part in self.spell(ids).split(" ") if part
        ]
        aligned, distance = align([part for _, part in parts], words)
        entities: dict[tuple[int, int, str], float] = {}
        for mention in mentions:
            covered = [parts[aligned[word]][0] for word in range(mention.start, mention.end) if word in aligned]
            if not covered or mention.name not in self.labels_by_name:
                well_formed = False
                continue
            places = {p for a, b in mention.markup for p in range(bisect_right(ends, a), bisect_right(ends, b - 1) + 1)}
            score = math.exp(sum(output.log_probabilities[place] for place in places))
            entities.setdefault((covered[0], covered[-1] + 1, self.labels_by_name[mention.name]), score)
        if not well_formed:
            self.count("malformed outputs")
        if distance:
            self.count("outputs that changed the text")
        return [Scored(*entity, score) for entity, score in entities.items()]

    def spell(self, ids: Sequence[int]) -> str:
        """Pieces as the vocabulary writes them. Input and output are compared in this form, with no clean-up."""
        return "".join(self.pieces.backend.id_to_token(id_) or "" for id_ in ids).translate(_SPACES)

    def _words(self, sentence: Sentence) -> list[list[int]]:
        """Every word starts with a space, in Chinese too, so that the output falls into the same words."""
        words = (self.pieces.of_word(word.translate(_PLAIN)) for word in sentence.words)
        return [[*ids] if self.spell(ids[:1]).startswith(" ") else [*self.space, *ids] for ids in words]


class Tanl(Generative[TanlSettings]):
    settings_class = TanlSettings
    recipes: ClassVar = {
        "paper": {"train": {"weight_decay": 0.0, "warmup": 0.0, "freeze_embeddings": False}, "model": {"beams": 8}}
    }
    network = TanlNetwork
