"""FFF-NER in torch: the backbone with two heads and two losses, and the probe that picks its candidates."""

import json
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from torch import Tensor, nn

from fffner.encoders.loading import freeze
from fffner.encoders.pieces import Row
from fffner.encoders.torch_encoder import FrozenEncoder
from fffner.encoders.word_vectors import remembering_vectors
from fffner.errors import OutputError
from fffner.methods.base import Example, MethodContext, Step, read_unlabelled
from fffner.methods.fff.method import PROBE_FILE, FffSettings, readings, shares_rows
from fffner.methods.fff.scoring import MARKERS, PROBE, Formulation
from fffner.methods.network import EncoderNetwork, run_head
from fffner.methods.probe.network import ProbeEncoders, ProbeNetwork, probe_context, second_encoders
from fffner.methods.probe.scoring import Weights, span_logits
from fffner.methods.spans import negative_spans
from fffner.text.sentences import Sentence

# The lowest probability of a candidate.
_CUTOFF = 0.05
# The probe's share in a candidate's logits. It shrinks once an epoch has more sentences than this.
_FEW_SENTENCES = 60
_LEAST_WEIGHT, _MOST_WEIGHT = 0.4, 0.85
# The heads' share in the logits of the types. They tell types apart long before they find boundaries.
_TYPE_SHARE = 0.6
# Heads that read each sentence less often than this know less than the probe, and their shares shrink in proportion.
_FULL_PASSES = 2
# `Doubt`'s bounds at the least and at the most weight: the smaller the heads' share, the less they can overturn.
_UNLIKELY, _SURE = (0.05, 0.15), (0.97, 0.8)
# Without a probe nothing measures the F1 that the threshold follows.
_THRESHOLD_WITHOUT_PROBE = 0.25


class FffNetwork(ProbeEncoders[FffSettings], EncoderNetwork[FffSettings]):
    """The probe's first encoder, "proposer", reads the backbone's own frozen layers, and copies those that train."""

    def __init__(self, context: MethodContext[FffSettings]) -> None:
        super().__init__(context)
        self.formulation = Formulation(self.pieces, MARKERS[context.method], shares_rows=shares_rows(context))
        self.is_entity = _head(self.encoder.width, 2)
        self.which_type = _head(self.encoder.width, len(self.labels))
        if context.saved and self.settings.uses_probe:
            self._add_probe_encoders()

    def heads(self) -> dict[str, nn.Module]:
        return {"is_entity": self.is_entity, "which_type": self.which_type}

    def pretrained(self) -> dict[str, Any]:
        """A proposer that is made from the backbone needs no folder of its own."""
        networks = super().pretrained()
        return {name: networks[name] for name in networks if name != "proposer" or name in self.context.encoders}

    def own_tensors(self) -> dict[str, Tensor]:
        """Under their names in a model folder."""
        stored = f"{PROBE}encoders.backbone.encoder."
        return {name.replace("frozen.proposer.", stored): tensor for name, tensor in super().own_tensors().items()}

    def start(self, sentences: Sequence[Sentence], proposal: Path) -> None:
        """Take over the probe that `fit_probe` wrote."""
        super().start(sentences, proposal)
        if not self.settings.uses_probe:
            if self.settings.model.threshold is None:
                self.settings = self.settings.with_values("model", threshold=_THRESHOLD_WITHOUT_PROBE)
            return
        with safe_open(proposal / PROBE_FILE, "np") as file:
            self.arrays = {PROBE + name: file.get_tensor(name).copy() for name in Weights._fields}
            self._add_probe_encoders(json.loads(file.metadata()["encoders"]))
            self.set_threshold(float(file.metadata()["f1"]))
        model = self.settings.model
        numbers: dict[str, Any] = {"cutoff": model.cutoff or _CUTOFF, "weight": model.probe_weight}
        if model.probe_weight is None:
            read = readings(self.context.settings, len(sentences), len(self.labels))
            numbers |= _vote(read / self.settings.sample.epochs, read / len(sentences))
        self.arrays |= {f"proposer.{name}": np.array(value, np.float32, ndmin=1) for name, value in numbers.items()}

    def loss(self, examples: Sequence[Example], step: Step) -> Tensor:
        """Is-entity cross-entropy averaged over the step, plus type cross-entropy averaged over its entities."""
        rows = [
            row
            for index, group in groupby(examples, lambda example: example.sentence)
            for row in self.formulation.rows(self.sentences[index], [example.range for example in group])
        ]
        is_entity, which_type = self.logits(rows)
        types = self.tensor([-1 if e.label is None else self.labels.index(e.label) for e in examples])
        entities = max(1, sum(example.label is not None for example in step))
        detection = nn.functional.cross_entropy(is_entity, (types >= 0).long(), reduction="sum") / len(step)
        return detection + nn.functional.cross_entropy(which_type, types, reduction="sum", ignore_index=-1) / entities

    def logits(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """The is-entity logits [spans, 2], and the type logits [spans, types]."""
        vectors = self.encoder(rows)
        return run_head(self.is_entity, vectors[0::2]), run_head(self.which_type, vectors[1::2])

    def _add_probe_encoders(self, known: Sequence[str] | None = None) -> None:
        train, layers = self.settings.train, self.settings.propose.layers
        freeze(self.encoder.network, embeddings=train.freeze_embeddings, twelfths=train.freeze_layers)
        given = self.context.encoders.get("proposer")
        self.frozen["proposer"] = given or FrozenEncoder.within(self.encoder, layers, self.device)
        self.load_second(second_encoders(self.context), known)


def fit_probe(context: MethodContext[FffSettings], sentences: Sequence[Sentence], out: Path) -> None:
    """Write the probe, and each sentence's non-entity spans as ranked by a probe that did not see it."""
    probe = ProbeNetwork(probe_context(context), second_encoders(context))
    with remembering_vectors():
        weights, outputs, f1 = probe.fit(sentences, read_unlabelled(out))
    ranked = []
    for sentence, by_word in zip(sentences, outputs, strict=True):
        spans = negative_spans(sentence, int(weights.longest[0]))
        logits = span_logits(sentence.words, by_word, weights, spans)
        ranked.append(spans[np.argsort(-logits, kind="stable")].astype(np.int16))
    arrays = weights._asdict() | {"negatives": np.concatenate(ranked), "ends": np.cumsum(list(map(len, ranked)))}
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    facts = {"encoders": json.dumps(probe.settings.propose.second_names), "f1": str(f1)}
    try:
        save_file(contiguous, out / PROBE_FILE, facts)
    except SafetensorError as error:
        raise OutputError(f"Cannot write {out / PROBE_FILE}: {error}") from error


def _vote(sentences_an_epoch: float, passes: float) -> dict[str, Any]:
    """The probe's and the heads' shares in a candidate's logits, and the bounds of `Doubt` that suit them."""
    weights = (_LEAST_WEIGHT, _MOST_WEIGHT)
    learned = min(1, passes / _FULL_PASSES)
    weight = 1 - learned * (1 - np.clip(_MOST_WEIGHT * (_FEW_SENTENCES / sentences_an_epoch) ** 0.5, *weights))
    doubt = [np.interp(weight, weights, bound) for bound in (_UNLIKELY, _SURE)]
    return {"weight": weight, "type_share": learned * _TYPE_SHARE, "doubt": doubt}


def _head(width: int, classes: int) -> nn.Module:
    layers = nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width, eps=1e-12), nn.Dropout(0.1)
    return nn.Sequential(*layers, nn.Linear(width, classes))
