"""A transformers network in a form that can be pickled.

Once asked for its hidden states, a network carries hooks that are local functions, and it relies on a registry that
only its constructor fills. So it travels as its tensors, and is constructed anew.
"""

from itertools import chain
from typing import Any, NamedTuple, Self

from torch import Tensor

from fffner.backbones.device import keep_cast_weights
from fffner.backbones.loading import empty_network


class NetworkParts(NamedTuple):
    """A network's class, its configuration, and its parameters and buffers by name."""

    kind: type
    config: Any
    tensors: dict[str, Tensor]
    training: bool

    @classmethod
    def of(cls, network: Any) -> Self:
        tensors = chain(network.named_parameters(remove_duplicate=False), network.named_buffers(remove_duplicate=False))
        return cls(type(network), network.config, dict(tensors), network.training)

    def assemble(self) -> Any:
        network = empty_network(self.kind, self.config)
        if hasattr(network, "pooler"):  # as in `load_network`
            network.pooler = None
        for name, tensor in self.tensors.items():
            owner, _, attribute = name.rpartition(".")
            setattr(network.get_submodule(owner), attribute, tensor)
        keep_cast_weights(network)
        return network.train(self.training)
