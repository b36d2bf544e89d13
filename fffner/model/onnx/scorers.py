"""Exported methods. They run graphs where the trained ones run torch, and share all other code with them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from safetensors.numpy import load

from fffner.backbones.pieces import Pieces, StoredTokenizer
from fffner.backbones.rows import Row, first_pieces, frozen_vectors
from fffner.methods.arithmetic import softmax
from fffner.methods.fff.formulation import MARKERS, Formulation
from fffner.methods.fff.probe import Probe
from fffner.methods.fff.scoring import SpanScoring
from fffner.methods.fff.settings import RECIPES, FffSettings
from fffner.methods.probe.scoring import Weights, score_sentences
from fffner.methods.probe.settings import ProbeSettings
from fffner.methods.scorer import Scored, Scorer
from fffner.methods.spans import Floats
from fffner.methods.tags import STUDENT_THRESHOLD, best_tag_spans, case_logits, likely_spans, split_words, word_cases
from fffner.model.onnx.inputs import GraphInputs, graph_file, tokenizer_file
from fffner.model.onnx.runtime import Head, Session, content_of
from fffner.storage.manifest import Manifest
from fffner.storage.model_files import GRAPH_INPUTS, GRAPHS, HEADS
from fffner.text.sentences import Sentence
from fffner.text.splitting import Splitting

# Each file's path or bytes, by its name in the manifest.
Files = Mapping[str, Path | bytes]


class ExportedScorer(Scorer):
    """`contents` keeps every file's bytes, so that it can be saved or pickled after its folder is gone."""

    def __init__(self, manifest: Manifest, files: Files) -> None:
        self.manifest, self.labels, self.counts = manifest, manifest.labels, Counter()
        self.settings: Any = self.parse_settings(manifest.settings, "its settings")
        self.splitting = Splitting.model_validate(manifest.splitting)
        self.contents = {name: content_of(file) for name, file in files.items()}
        self.inputs = GraphInputs.model_validate_json(bytes(self.contents[GRAPH_INPUTS]))
        self.weights = load(bytes(self.contents[HEADS]))
        self.pieces = self._pieces("backbone")
        self.encoder = Session(_graph(files, "backbone"))

    def __reduce__(self) -> tuple[type[Self], tuple[Manifest, Files]]:
        return type(self), (self.manifest, {name: bytes(content) for name, content in self.contents.items()})

    @property
    def longest_sentence(self) -> int:
        return self.inputs.longest_sentence

    def _pieces(self, name: str) -> Pieces:
        definition = bytes(self.contents[f"{GRAPHS}/{tokenizer_file(name)}"]).decode()
        ids = self.inputs.encoders[name]
        return Pieces(
            StoredTokenizer(definition, ids.unknown_piece, ids.padding_piece, ids.mask_piece, ids.special_pieces)
        )


class ExportedFff(ExportedScorer):
    settings_class = FffSettings
    recipes = RECIPES
    judges_spans = True

    def __init__(self, manifest: Manifest, files: Files) -> None:
        super().__init__(manifest, files)
        model, formulation = self.settings.model, Formulation(self.pieces, MARKERS[manifest.method])
        self.scoring = SpanScoring(formulation, self.labels, model.context == "shared", model.max_span_words)
        self.is_entity, self.which_type = Head(_graph(files, "is_entity")), Head(_graph(files, "which_type"))
        self.proposer = None
        if self.settings.uses_probe:
            probe = Probe(*(self.weights[f"proposer.{name}"] for name in Probe._fields))
            self.proposer = probe, Session(_graph(files, "proposer"))

    @property
    def threshold(self) -> float:
        return self.settings.model.threshold

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        return self.scoring.score(sentences, self._logits, self.proposer)

    def _logits(self, rows: Sequence[Row]) -> tuple[Floats, Floats]:
        vectors = self.encoder(rows)
        return self.is_entity(vectors[0::2]), self.which_type(vectors[1::2])


class ExportedProbe(ExportedScorer):
    settings_class = ProbeSettings
    judges_spans = True

    def __init__(self, manifest: Manifest, files: Files) -> None:
        super().__init__(manifest, files)
        self.fitted = Weights(*(self.weights[name] for name in Weights._fields))
        self.encoders = {"backbone": (self.encoder, self.pieces)}
        if "second" in self.inputs.encoders:
            self.encoders["second"] = Session(_graph(files, "second")), self._pieces("second")

    @property
    def threshold(self) -> float:
        return self.settings.model.threshold

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        words = [sentence.words for sentence in sentences]
        vectors = [
            frozen_vectors(encoder, pieces, self.inputs.encoders[name].positions, words)
            for name, (encoder, pieces) in self.encoders.items()
        ]
        return score_sentences(sentences, vectors, self.fitted, self.labels)


class ExportedTagger(ExportedScorer):
    def __init__(self, manifest: Manifest, files: Files) -> None:
        super().__init__(manifest, files)
        self.classifier = Head(_graph(files, "classifier"))

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        by_sentence = split_words(softmax(self._logits(sentences)), sentences)
        return [best_tag_spans(probabilities, self.labels) for probabilities in by_sentence]

    def _logits(self, sentences: Sequence[Sentence]) -> Floats:
        """[all words, tags]."""
        return self.classifier(self.encoder([first_pieces(self.pieces, sentence) for sentence in sentences]))


class ExportedStudent(ExportedTagger):
    def __init__(self, manifest: Manifest, files: Files) -> None:
        super().__init__(manifest, files)
        self.by_case = self.weights["by_case"]

    @property
    def threshold(self) -> float:
        return STUDENT_THRESHOLD

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        logits = self._logits(sentences) + case_logits(word_cases(sentences), self.by_case)
        return [likely_spans(probabilities, self.labels) for probabilities in split_words(softmax(logits), sentences)]


def _graph(files: Files, name: str) -> Path | bytes:
    return files[f"{GRAPHS}/{graph_file(name)}"]
