"""Loads the probe of a model in format 1, which has its own copy of the backbone's lower layers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from fffner.encoders.encoder import Encoder
from fffner.encoders.loading import scaled_layers
from fffner.methods.base import MethodContext
from fffner.methods.fff.old_probe import OldProbe
from fffner.methods.fff.scoring import Proposal
from fffner.methods.fff.settings import FffSettings
from fffner.text.sentences import Sentence


class OldProposer(nn.Module):
    def __init__(self, context: MethodContext[FffSettings]) -> None:
        super().__init__()
        self.context = context
        layers = scaled_layers(context.settings.propose.layers, context.config.num_hidden_layers)
        self.encoder = Encoder(context.network("proposer"), layers).requires_grad_(False).eval()
        for name in OldProbe._fields:
            self.register_buffer(name, torch.zeros(0))

    def networks(self) -> dict[str, Any]:
        return {"proposer": self.encoder.network}

    def forward(self, sentences: Sequence[Sentence]) -> Proposal:
        probe = OldProbe(*(self.get_buffer(name).cpu().numpy() for name in OldProbe._fields))
        longest = self.context.settings.model.max_span_words
        return probe.propose(sentences, self.context.pieces, self.encoder.to_numpy, longest)
