"""SpanNER: start, end and inside logits find spans, and attention over a description of each type names them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn

from fffner.config.base import Settings
from fffner.config.method import MethodSettings
from fffner.encoders import Encoder
from fffner.encoders.pieces import Row, all_pieces
from fffner.errors import ConfigError
from fffner.methods.base import Example, Method, MethodContext, Step
from fffner.methods.network import EncoderNetwork, run_head
from fffner.methods.scorer import Scored
from fffner.methods.spans import all_spans, is_entity
from fffner.text.sentences import Sentence

MAX_SPAN_PIECES, _DESCRIPTION_PIECES = 11, 64
_HEADS, _ATTENTION_WIDTH = 4, 300
_BEST_SPANS, _FLOOR = 50, -1.0
_SCHEDULE = {"schedule": "cosine", "warmup": 0.0, "weight_decay": 0.0}


class DescriptionSettings(Settings):
    # A short definition of each type. Types without one are described by their readable name.
    descriptions: dict[str, str] = Field(default={})


class SpanNerSettings(MethodSettings):
    model: DescriptionSettings = DescriptionSettings()


def span_logits(logits: Tensor, pieces: Tensor) -> Tensor:
    """[spans, 3]: the logits of each whole span, of its start, and of its end.

    logits: [pieces, 3], that a piece starts, ends and lies inside an entity. pieces: [spans, 2], ranges of pieces.
    """
    first, after = pieces.T
    inside = nn.functional.pad(logits[:, 2].cumsum(0), (1, 0))
    start, end = logits[first, 0], logits[after - 1, 1]
    return torch.stack([start + end + inside[after] - inside[first], start, end], 1)


def select_spans(logits: NDArray[np.float32]) -> list[int]:
    """Of the best spans, those whose three logits pass the floor. If none does, those whose start and end do."""
    best = np.argsort(-logits[:, 0], kind="stable")[:_BEST_SPANS]
    edges = best[(logits[best, 1:] > _FLOOR).all(1)]
    return edges[logits[edges, 0] > _FLOOR].tolist() or edges.tolist()


def _piece_vectors(encoder: Encoder, sentences: Sequence[Sentence]) -> Sequence[Tensor]:
    rows = [all_pieces(encoder.pieces, sentence.words) for sentence in sentences]
    return torch.as_tensor(encoder(rows)).split([len(row.reads) for row in rows])


class _DescriptionAttention(nn.Module):
    """A span's vector attends to each type's description; the summary's dot product with it is the type's logit."""

    descriptions: Tensor
    present: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.span = nn.Linear(width, width)
        self.query, self.key, self.value = (nn.Linear(width, _ATTENTION_WIDTH) for _ in range(3))
        self.output = nn.Linear(_ATTENTION_WIDTH, width)
        self.dropout = nn.Dropout(0.2)
        self.register_buffer("descriptions", torch.zeros(0))  # [types, pieces, width]
        self.register_buffer("present", torch.zeros(0, dtype=torch.bool))  # [types, pieces]

    def forward(self, spans: Tensor) -> Tensor:
        """[spans, width] to [spans, types]."""
        q = self.span(spans)
        query = self.query(q).unflatten(-1, (_HEADS, -1))
        key, value = (layer(self.descriptions).unflatten(-1, (_HEADS, -1)) for layer in (self.key, self.value))
        scores = torch.einsum("shd,tphd->shtp", query, key) / query.shape[-1] ** 0.5
        weights = self.dropout(scores.masked_fill(~self.present, -torch.inf).softmax(-1))
        return torch.einsum("stw,sw->st", self.output(torch.einsum("shtp,tphd->sthd", weights, value).flatten(2)), q)


class SpanNerNetwork(EncoderNetwork[SpanNerSettings]):
    def __init__(self, context: MethodContext[SpanNerSettings]) -> None:
        super().__init__(context)
        self.edges = nn.Linear(self.encoder.width, 3)
        self.types = _DescriptionAttention(self.encoder.width)

    @torch.no_grad()
    def start(self, sentences: Sequence[Sentence], proposal: Path) -> None:
        """The descriptions' vectors come from the backbone as it was pre-trained, and stay frozen."""
        super().start(sentences, proposal)
        given = self.settings.model.descriptions
        self.context.check_labels(given, "model.descriptions")
        texts = [given.get(label) or self.context.label_names[label] for label in self.labels]
        rows = [self.pieces.frame(self.pieces.of_phrase(text)) for text in texts]
        if long := [label for label, ids in zip(self.labels, rows, strict=True) if len(ids) > _DESCRIPTION_PIECES]:
            raise ConfigError(f"model.descriptions: shorten that of {long[0]} to {_DESCRIPTION_PIECES} pieces.")
        vectors = self.encoder.eval()([Row(ids, range(len(ids))) for ids in rows]).split(list(map(len, rows)))
        self.types.descriptions = nn.utils.rnn.pad_sequence(list(vectors), batch_first=True)
        self.types.present = self.types.descriptions.any(-1)

    def loss(self, examples: Sequence[Example], step: Step) -> Tensor:
        """The sum of four mean binary cross-entropies: starts, ends, candidate spans, and (entity, type) pairs."""
        whole = [self.sentences[example.sentence] for example in step]
        piece_count = sum(self.pieces.size(word) for sentence in whole for word in sentence.words)
        span_count = max(1, sum(len(self._candidates(sentence)[0]) for sentence in whole))
        pair_count = max(1, sum(len(sentence.entities) for sentence in whole) * len(self.labels))
        sentences = [self.sentences[example.sentence] for example in examples]
        losses = []
        for sentence, vectors in zip(sentences, _piece_vectors(self.encoder, sentences), strict=True):
            bounds = self.pieces.encode(sentence.words).bounds
            logits = run_head(self.edges, vectors)
            gold = [(bounds[start], bounds[end]) for start, end, _ in sentence.entities]
            edges = np.zeros((len(vectors), 2))
            for first, after in gold:
                edges[first, 0] = edges[after - 1, 1] = 1
            words, pieces = self._candidates(sentence)
            losses.append(self._binary(logits[:, :2], edges) / piece_count)
            candidate_logits = span_logits(logits, self.tensor(pieces))[:, 0]
            losses.append(self._binary(candidate_logits, is_entity(sentence, words)) / span_count)
            if gold:
                pairs = [[label == entity.label for label in self.labels] for entity in sentence.entities]
                losses.append(self._binary(self._type_logits(vectors, gold), pairs) / pair_count)
        return torch.stack(losses).sum()

    def score(self, sentences: Sequence[Sentence], encoder: Encoder) -> list[list[Scored]]:
        return list(map(self._score_one, sentences, _piece_vectors(encoder, sentences)))

    def extra_inputs(self) -> list[str]:
        given = self.settings.model.descriptions
        return [f"Descriptions were given for {', '.join(sorted(given))}."] if given else []

    def _score_one(self, sentence: Sentence, vectors: Tensor) -> list[Scored]:
        words, pieces = self._candidates(sentence)
        logits = span_logits(run_head(self.edges, vectors), self.tensor(pieces)).cpu()
        if not (kept := select_spans(logits.numpy())):
            return []
        best, types = (part.tolist() for part in self._type_logits(vectors, pieces[kept].tolist()).max(-1))
        return [
            Scored(int(words[span, 0]), int(words[span, 1]), self.labels[kind], float(logits[span, 0].sigmoid()))
            for span, logit, kind in zip(kept, best, types, strict=True)
            if logit > 0
        ]

    def _candidates(self, sentence: Sentence) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Spans of whole words that are short enough: as ranges of words, and of pieces."""
        words = all_spans(len(sentence.words), MAX_SPAN_PIECES)
        pieces = np.array(self.pieces.encode(sentence.words).bounds)[words]
        short = pieces[:, 1] - pieces[:, 0] <= MAX_SPAN_PIECES
        return words[short], pieces[short]

    def _type_logits(self, vectors: Tensor, ranges: Sequence[Sequence[int]]) -> Tensor:
        return run_head(self.types, torch.stack([vectors[first:after].mean(0) for first, after in ranges]))

    def _binary(self, logits: Tensor, targets: Any) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(logits, self.tensor(targets).float(), reduction="sum")


class SpanNer(Method[SpanNerSettings]):
    settings_class = SpanNerSettings
    recipes: ClassVar = {
        "fast": {"sample": {"epochs": 30, "batch_size": 4}, "train": _SCHEDULE},
        "paper": {"sample": {"epochs": 50, "batch_size": 16}, "train": {**_SCHEDULE, "learning_rate": 2e-5}},
    }
    network = SpanNerNetwork
