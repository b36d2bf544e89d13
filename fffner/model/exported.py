"""Exported methods. They run graphs where the trained ones run torch, and share all other code with them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from safetensors.numpy import load

from fffner.encoders.onnx_runtime import Graph, Head, Session, content_of
from fffner.encoders.pieces import Pieces, Row, StoredTokenizer, Vectors, first_pieces, frozen_vectors
from fffner.methods.fff.old_probe import OldProbe
from fffner.methods.fff.scoring import MARKERS, Formulation, Proposal, SpanScoring
from fffner.methods.fff.settings import RECIPES, FffSettings
from fffner.methods.probe.scoring import Weights, all_candidates
from fffner.methods.probe.settings import ProbeSettings
from fffner.methods.scorer import Scored, Scorer
from fffner.methods.spans import Floats, softmax
from fffner.methods.tags import STUDENT_THRESHOLD, best_tag_spans, case_logits, likely_spans, split_words, word_cases
from fffner.model.graph_inputs import GraphInputs, graph_file, tokenizer_file
from fffner.storage.manifest import GRAPH_INPUTS, GRAPHS, HEADS, Manifest
from fffner.text.sentences import Sentence, Splitting

# Each file's path or bytes, by its name in the manifest.
Files = Mapping[str, Path | bytes]
G = TypeVar("G", bound=Graph)


class ExportedScorer(Scorer):
    """`contents` keeps every file's bytes, so that it can be saved or pickled after its folder is gone."""

    def __init__(self, manifest: Manifest, files: Files) -> None:
        self.manifest, self.labels, self.counts = manifest, manifest.labels, Counter()
        self.settings: Any = self.parse_settings(manifest.settings, "its settings")
        self.splitting = Splitting.model_validate(manifest.splitting)
        self.contents = {name: content_of(file) for name, file in files.items()}
        self.inputs = GraphInputs.model_validate_json(bytes(self.contents[GRAPH_INPUTS]))
        self.weights = load(bytes(self.contents[HEADS]))
        self.pieces = self.pieces_of("backbone")
        self.encoder = self.graph(Session, files, "backbone")

    def __reduce__(self) -> tuple[type[Self], tuple[Manifest, Files]]:
        return type(self), (self.manifest, {name: bytes(content) for name, content in self.contents.items()})

    @property
    def longest_sentence(self) -> int:
        return self.inputs.longest_sentence

    def graph(self, kind: type[G], files: Files, name: str) -> G:
        file = f"{GRAPHS}/{graph_file(name)}"
        contents = {Path(other).name: content for other, content in self.contents.items() if other.startswith(file)}
        return kind(files[file], contents)

    def pieces_of(self, name: str) -> Pieces:
        definition = bytes(self.contents[f"{GRAPHS}/{tokenizer_file(name)}"]).decode()
        ids = self.inputs.encoders[name]
        return Pieces(
            StoredTokenizer(definition, ids.unknown_piece, ids.padding_piece, ids.mask_piece, ids.special_pieces)
        )


class _ProbeGraphs:
    """The probe's encoders and weights. `prefix` stands before the weights' names."""

    def __init__(self, scorer: ExportedScorer, files: Files, backbone: Session, prefix: str) -> None:
        self.weights = Weights(*(scorer.weights[prefix + name] for name in Weights._fields))
        inputs = scorer.inputs.encoders
        self._encoders = [(backbone, scorer.pieces, inputs["backbone"].positions)]
        if second := inputs.get("second"):
            self._encoders.append(
                (scorer.graph(Session, files, "second"), scorer.pieces_of("second"), second.positions)
            )

    def vectors(self, sentences: Sequence[Sentence]) -> list[list[Vectors]]:
        words = [sentence.words for sentence in sentences]
        return [frozen_vectors(*encoder, words) for encoder in self._encoders]


class ExportedFff(ExportedScorer):
    settings_class = FffSettings
    recipes = RECIPES
    judges_spans = True

    def __init__(self, manifest: Manifest, files: Files) -> None:
        super().__init__(manifest, files)
        model, formulation = self.settings.model, Formulation(self.pieces, MARKERS[manifest.method])
        self.scoring = SpanScoring(formulation, self.labels, model.context == "shared", model.max_span_words)
        self.is_entity, self.which_type = self.graph(Head, files, "is_entity"), self.graph(Head, files, "which_type")
        self.probe: OldProbe | _ProbeGraphs | None = None
        if self.settings.uses_probe:
            self.lower_layers = self.graph(Session, files, "proposer")
            if self.settings.has_old_probe:
                self.probe = OldProbe(*(self.weights[f"proposer.{name}"] for name in OldProbe._fields))
            else:
                self.probe = _ProbeGraphs(self, files, self.lower_layers, "proposer.probe.")

    @property
    def threshold(self) -> float:
        return self.settings.model.threshold

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        return self.scoring.score(sentences, self._logits, self._propose(sentences))

    def _propose(self, sentences: Sequence[Sentence]) -> Proposal | None:
        longest = self.settings.model.max_span_words
        if self.probe is None:
            return None
        if isinstance(self.probe, OldProbe):
            return self.probe.propose(sentences, self.pieces, self.lower_layers, longest)
        cutoff, weight = (self.weights[f"proposer.{name}"].item() for name in ("cutoff", "weight"))
        found = all_candidates(sentences, self.probe.vectors(sentences), self.probe.weights, cutoff, longest)
        return Proposal(found, weight)

    def _logits(self, rows: Sequence[Row]) -> tuple[Floats, Floats]:
        vectors = self.encoder(rows)
        return self.is_entity(vectors[0::2]), self.which_type(vectors[1::2])


class ExportedProbe(ExportedScorer):
    settings_class = ProbeSettings
    judges_spans = True

    def __init__(self, manifest: Manifest, files: Files) -> None:
        super().__init__(manifest, files)
        self.probe = _ProbeGraphs(self, files, self.encoder, "")

    @property
    def threshold(self) -> float:
        return self.settings.model.threshold

    def score(self, sentences: Sequence[Sentence]) -> list[list[Scored]]:
        found = all_candidates(sentences, self.probe.vectors(sentences), self.probe.weights)
        return [candidates.scored(self.labels) for candidates in found]


class ExportedTagger(ExportedScorer):
    def __init__(self, manifest: Manifest, files: Files) -> None:
        super().__init__(manifest, files)
        self.classifier = self.graph(Head, files, "classifier")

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
