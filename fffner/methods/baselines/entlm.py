"""EntLM: the masked-word head predicts a word that stands for the type at entities, and the input itself elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from fffner.config.base import Settings
from fffner.config.method import LanguageSettings, MethodSettings
from fffner.encoders import Encoder
from fffner.encoders.pieces import Row, all_pieces, batches
from fffner.formats import read_annotations
from fffner.methods.base import Example, Method, MethodContext, Step
from fffner.methods.baselines.structshot import count_moves, io_spans, io_tags, transition_matrix
from fffner.methods.network import EncoderNetwork
from fffner.methods.scorer import Scored
from fffner.methods.tagger import by_sentence
from fffner.methods.tagger_network import first_vectors
from fffner.storage.files import read_json, write_json
from fffner.text.sentences import Sentence, training_sentences

_FILE = "label_words.json"
_LABEL_WORDS_A_TYPE = 6
# How many of the masked-word head's best guesses count at each piece.
_GUESSES = 3
# A label word must have its type in more than this share of its occurrences.
_PURITY = 0.6
_STOP_WORDS = frozenset(["and", "or", "the", "a", "of"])
# Each word read yields a logit for the whole vocabulary, so only so many are held at once.
_WORDS_AT_ONCE = 256

_SAMPLE = {"epochs": 20, "batch_size": 4}
_TRAIN = {"learning_rate": 1e-4, "schedule": "cosine", "warmup": 0.0, "weight_decay": 0.0, "clip_norm": 0.0}


class LabelWordSettings(LanguageSettings):
    # Words that stand for each type. Types without any get theirs from `corpus`, or else from the fold.
    label_words: dict[str, list[str]] = Field(default={})
    corpus: str | None = None


class EntLmModelSettings(Settings):
    viterbi: bool = False
    tau: float = Field(default=0.05, gt=0)


class EntLmSettings(MethodSettings):
    propose: LabelWordSettings = LabelWordSettings()
    model: EntLmModelSettings = EntLmModelSettings()


def choose_label_words(label: str, tally: Mapping[str, int], counts: Mapping[str, Counter[str | None]]) -> list[str]:
    """Rank words by the model's guesses times their count under the type, and keep those that mostly are that type."""
    pure = [word for word, tags in counts.items() if len(word) > 1 and tags[label] > _PURITY * tags.total()]
    return sorted(pure, key=lambda word: -tally.get(word, 1) * counts[word][label])[:_LABEL_WORDS_A_TYPE]


class EntLmNetwork(EncoderNetwork[EntLmSettings]):
    moves: Tensor  # [3, 3]: see `count_moves`

    def __init__(self, context: MethodContext[EntLmSettings]) -> None:
        super().__init__(context, "AutoModelForMaskedLM")
        output = self.encoder.network.get_output_embeddings()
        self.vocabulary: int = output.out_features
        # The types' words never occur in the input, so they need output embeddings alone.
        self.types = nn.Linear(output.in_features, len(self.labels))
        output.register_forward_hook(partial(_append_type_logits, self.types))
        self.register_buffer("moves", torch.zeros(3, 3))

    @torch.no_grad()
    def start(self, sentences: Sequence[Sentence], proposal: Path) -> None:
        super().start(sentences, proposal)
        found, output = read_json(proposal / _FILE), self.encoder.network.get_output_embeddings()
        self.moves.copy_(torch.tensor(found["moves"]))
        for index, label in enumerate(self.labels):
            ids = self.pieces.of_phrase(" ".join(found["words"][label])) or [self.pieces.unknown]
            self.types.weight[index] = output.weight[ids].mean(0)
            self.types.bias[index] = 0 if output.bias is None else output.bias[ids].mean()

    def loss(self, examples: Sequence[Example], step: Step) -> Tensor:
        rows, targets = [], []
        for example in examples:
            row, tags = self._all_pieces(self.sentences[example.sentence])
            rows.append(row)
            for read, tag in zip(row.reads, tags, strict=True):
                targets.append(row.ids[read] if tag is None else self.vocabulary + self.labels.index(tag))
        total = sum(self.pieces.size(word) for example in step for word in self.sentences[example.sentence].words)
        return nn.functional.cross_entropy(self.encoder(rows), self.tensor(targets), reduction="sum") / total

    def score(self, sentences: Sequence[Sentence], encoder: Encoder) -> list[list[Scored]]:
        settings = self.settings.model
        moves = self.moves.cpu().numpy()
        matrix = transition_matrix(moves, len(self.labels), settings.tau) if settings.viterbi else None
        spans = []
        for batch in _small_batches(sentences):
            logits = first_vectors(encoder, batch)
            # O is the best of all ordinary words.
            tags = torch.cat([logits[:, : self.vocabulary].amax(1, keepdim=True), logits[:, self.vocabulary :]], 1)
            for emissions in by_sentence(tags.softmax(-1).cpu().numpy(), batch):
                spans.append(io_spans(emissions, self.labels, matrix))
        return spans

    def extra_inputs(self) -> list[str]:
        given, corpus = self.settings.propose.label_words, self.settings.propose.corpus
        inputs = [f"Label words were given for {', '.join(sorted(given))}."] if given else []
        return [*inputs, f"Label words were searched for in the labelled corpus {corpus}."] if corpus else inputs

    def _all_pieces(self, sentence: Sentence) -> tuple[Row, list[str | None]]:
        """A row that reads each of the sentence's pieces, and each piece's type."""
        words = zip(sentence.words, io_tags(sentence), strict=True)
        tags = [tag for word, tag in words for _ in self.pieces.of_word(word)]
        return all_pieces(self.pieces, sentence.words), tags

    @torch.inference_mode()
    def tally(self, sentences: Sequence[Sentence]) -> dict[str, Counter[str]]:
        """How often the pre-trained head guesses each word at a piece of each type, in unmasked text."""
        tallies: dict[str, Counter[str]] = defaultdict(Counter)
        for batch in _small_batches(sentences):
            rows, tags = zip(*map(self._all_pieces, batch), strict=True)
            with self.device.autocast():
                guesses = self.encoder(rows)[:, : self.vocabulary].topk(_GUESSES).indices.tolist()
            read = [
                (row.ids[i], tag)
                for row, row_tags in zip(rows, tags, strict=True)
                for i, tag in zip(row.reads, row_tags, strict=True)
            ]
            for (id_, tag), guessed in zip(read, guesses, strict=True):
                if tag is not None:
                    piece, *words = (self.pieces.backend.decode([i]).strip() for i in (id_, *guessed))
                    tallies[tag].update(w for w in words if w.isalnum() and w not in _STOP_WORDS and w not in piece)
        return tallies


class EntLm(Method[EntLmSettings]):
    settings_class = EntLmSettings
    recipes: ClassVar = {
        "fast": {"sample": _SAMPLE, "train": _TRAIN},
        "paper": {"sample": _SAMPLE, "train": {**_TRAIN, "freeze_embeddings": False}},
    }
    default_backbone = "google-bert/bert-base-cased"
    network = EntLmNetwork

    def why_unused(self, key: str, settings: EntLmSettings, context: MethodContext[EntLmSettings] | None) -> str | None:
        if key == "model.tau" and not settings.model.viterbi:
            return "it softens the transitions of Viterbi decoding, and model.viterbi is false"
        all_given = context and context.labels and all(map(settings.propose.label_words.get, context.labels))
        if key == "propose.corpus" and all_given and not settings.model.viterbi:
            return "propose.label_words has words for every type, and model.viterbi is false"
        return super().why_unused(key, settings, context)

    def propose(self, context: MethodContext[EntLmSettings], sentences: Sequence[Sentence], out: Path) -> None:
        given, corpus = context.settings.propose.label_words, context.settings.propose.corpus
        context.check_labels(given, "propose.label_words")
        if corpus:
            limit = context.piece_limit
            sentences = [s for r in read_annotations(corpus) for s in training_sentences(r, context.pieces.size, limit)]
        counts: dict[str, Counter[str | None]] = defaultdict(Counter)
        for sentence in sentences:
            for word, tag in zip(sentence.words, io_tags(sentence), strict=True):
                ids = context.pieces.of_word(word)
                if len(ids) == 1 and ids[0] != context.pieces.unknown:  # a label word is one piece of the vocabulary
                    counts[context.pieces.backend.decode(ids).strip()][tag] += 1
        tallies = EntLmNetwork(context).to(context.device.place).eval().tally([s for s in sentences if s.entities])
        words = {
            label: given.get(label) or choose_label_words(label, tallies[label], counts) or [context.label_names[label]]
            for label in context.labels
        }
        moves = count_moves(map(io_tags, sentences))
        write_json(out / _FILE, {"words": words, "moves": moves.tolist()})


def _append_type_logits(types: nn.Linear, _: nn.Module, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
    """A hook on the output layer: [..., vocabulary] logits become [..., vocabulary + types]."""
    return torch.cat([logits, types(inputs[0])], -1)


def _small_batches(sentences: Sequence[Sentence]) -> Iterator[list[Sentence]]:
    return batches(sentences, lambda sentence: len(sentence.words), _WORDS_AT_ONCE)
