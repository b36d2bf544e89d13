"""GENRE: `{ Tom } [ Person ] lives in { Los Angeles } [ Location ]`, decoded so that the output copies the input."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple

from fffner.encoders.pieces import Pieces
from fffner.methods.base import Example, MethodContext
from fffner.methods.baselines.generative import (
    BeamSettings,
    Generated,
    Generative,
    GenerativeNetwork,
    GenerativeSettings,
)
from fffner.methods.scorer import Scored
from fffner.text.sentences import Sentence, Span

Ids = tuple[int, ...]

# The text's braces and square brackets would look like markup, so the backbone reads them as round brackets.
_ROUND = str.maketrans("{}[]", "()()")


class GenreModelSettings(BeamSettings):
    # "brackets" is the paper's `[ Tom ] [ Person ]`. A backbone that has no braces, such as T5, always uses it.
    markup: Literal["braces", "brackets"] = "braces"


class GenreSettings(GenerativeSettings):
    model: GenreModelSettings = GenreModelSettings()


class _Parse(NamedTuple):
    """One way to read the output so far. There may be several, as words and markers can begin with the same piece."""

    pending: Ids  # the pieces that must come next, to complete a word or a marker
    word: int  # the next word to copy after them
    opened: int | None  # the first word of the open mention
    entities: tuple[Span, ...]


class CopyConstraint:
    """The outputs that copy one sentence: markers fall between words, and a mention holds at least one word."""

    def __init__(self, words: Sequence[Ids], opening: Ids, closings: Mapping[str, Ids], end: int) -> None:
        self._words, self._opening, self._closings, self._end = words, opening, closings, end
        self._parses: dict[Ids, list[_Parse]] = {(): list(self._continuations(_Parse((), 0, None, ())))}

    def allowed(self, output: Ids) -> list[int]:
        return sorted({parse.pending[0] for parse in self._parses_of(output)})

    def entities(self, output: Ids) -> tuple[Span, ...]:
        """The closed mentions of an output that kept to `allowed`."""
        parses = self._parses_of(output)
        return min((parse.entities for parse in parses), key=len) if parses else ()

    def _parses_of(self, output: Ids) -> list[_Parse]:
        known = next(length for length in range(len(output), -1, -1) if output[:length] in self._parses)
        for length in range(known, len(output)):
            parses: list[_Parse] = []
            for parse in self._parses[output[:length]]:
                if parse.pending[0] == output[length] != self._end:
                    parses += (
                        [parse._replace(pending=parse.pending[1:])] if parse.pending[1:] else self._continuations(parse)
                    )
            self._parses[output[: length + 1]] = parses
        return self._parses[output]

    def _continuations(self, parse: _Parse) -> Iterator[_Parse]:
        _, word, opened, entities = parse
        if word < len(self._words):
            yield _Parse(self._words[word], word + 1, opened, entities)
        if opened is not None:
            for label, closing in self._closings.items():
                yield _Parse(closing, word, None, (*entities, Span(opened, word, label)))
        elif word < len(self._words):
            yield _Parse(self._opening + self._words[word], word + 1, word, entities)
        else:
            yield _Parse((self._end,), word, None, entities)


class GenreNetwork(GenerativeNetwork[GenreSettings]):
    def __init__(self, context: MethodContext[GenreSettings]) -> None:
        super().__init__(context)
        braces = self.settings.model.markup == "braces" and _has_braces(self.pieces)
        left, right = "{}" if braces else "[]"
        self.mention_opening = self.pieces.of_word(left)
        before, after = self.pieces.of_phrase(f"{right} ["), self.pieces.of_word("]")
        names = self.type_names(lambda name: name.translate(_ROUND).title())
        self.closings = {label: (*before, *name, *after) for label, name in names.items()}

    def pair(self, example: Example) -> tuple[list[int], list[int]]:
        sentence = self.sentences[example.sentence]
        words = self._words(sentence)
        return [id_ for word in words for id_ in word], self._markup(words, sentence.entities)[0]

    def constraint(self, sentence: Sentence) -> CopyConstraint:
        return CopyConstraint(self._words(sentence), self.mention_opening, self.closings, self.end)

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        constraints = [self.constraint(sentence) for sentence in sentences]
        sources = [[id_ for word in self._words(sentence) for id_ in word] for sentence in sentences]
        markup = len(self.mention_opening) + max(map(len, self.closings.values()))
        limits = [len(source) + markup * len(s.words) for source, s in zip(sources, sentences, strict=True)]
        outputs = self.generate(sources, limits, self.settings.model.beams, lambda i, ids: constraints[i].allowed(ids))
        return list(map(self._entities, sentences, constraints, outputs))

    def _entities(self, sentence: Sentence, constraint: CopyConstraint, output: Generated) -> list[Scored]:
        """An entity's score is the probability of its markers and its type name."""
        if self.end not in constraint.allowed(tuple(output.ids)):
            self.count("outputs cut short by the backbone's length")
        entities = constraint.entities(tuple(output.ids))
        _, places = self._markup(self._words(sentence), entities)
        rated = output.log_probabilities
        return [
            Scored(*e, math.exp(sum(rated[i] for i in markup if i < len(rated))))
            for e, markup in zip(entities, places, strict=True)
        ]

    def _words(self, sentence: Sentence) -> list[Ids]:
        return [self.pieces.of_word(word.translate(_ROUND)) for word in sentence.words]

    def _markup(self, words: Sequence[Ids], entities: Sequence[Span]) -> tuple[list[int], list[list[int]]]:
        """The target's pieces, and for each entity the indices of its markup."""
        ids: list[int] = []
        places = []
        done = 0
        for start, end, label in entities:
            ids += (id_ for word in words[done:start] for id_ in word)
            opening = list(range(len(ids), len(ids) + len(self.mention_opening)))
            ids += (id_ for word in (self.mention_opening, *words[start:end]) for id_ in word)
            places.append([*opening, *range(len(ids), len(ids) + len(self.closings[label]))])
            ids += self.closings[label]
            done = end
        return [*ids, *(id_ for word in words[done:] for id_ in word)], places


class Genre(Generative[GenreSettings]):
    settings_class = GenreSettings
    recipes: ClassVar = {
        "paper": {
            "sample": {"epochs": 100, "batch_size": 32},
            "train": {"learning_rate": 3e-5, "clip_norm": 0.1, "label_smoothing": 0.1, "freeze_embeddings": False},
            "model": {"beams": 5},
        }
    }
    network = GenreNetwork

    def why_unused(self, key: str, settings: GenreSettings, context: MethodContext[GenreSettings] | None) -> str | None:
        if context and key == "model.markup" and settings.model.markup == "braces" and not _has_braces(context.pieces):
            return "the backbone's vocabulary has no braces, so the markup is 'brackets'"
        return super().why_unused(key, settings, context)


def _has_braces(pieces: Pieces) -> bool:
    return pieces.unknown not in pieces.of_phrase("{ }")
