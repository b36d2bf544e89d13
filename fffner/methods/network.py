"""A method's weights in torch: what training changes, what a model folder stores, and what an export is made from."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Generic

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fffner.encoders.device import device_lock, keep_cast_weights, run_halving, to_device, use_one_thread_after_fork
from fffner.encoders.loading import load_network, save_network
from fffner.encoders.torch_encoder import TorchEncoder
from fffner.methods.base import Example, MethodContext, S, Step
from fffner.methods.scorer import Parts, Scored
from fffner.text.sentences import Sentence


class Network(nn.Module, Generic[S]):
    """Training calls `start`, then `loss` for each step if it is `FineTuned`, and then `finish`.

    After that nothing changes but `counts`, so threads can share it.
    """

    def __init__(self, context: MethodContext[S]) -> None:
        super().__init__()
        self.context, self.settings, self.device = context, context.settings, context.device
        # The last two are read now, so that prediction never goes back to the model's folder for them.
        self.labels, self.pieces, self.config = context.labels, context.pieces, context.config
        self.sentences: Sequence[Sentence] = ()
        # The weights that are not torch's: those of the probe.
        self.arrays: dict[str, NDArray[Any]] = {}
        self.counts = Counter[str]()

    def __getstate__(self) -> dict[str, Any]:
        """A pickle does not hold the training text."""
        return {**super().__getstate__(), "sentences": ()}

    def start(self, sentences: Sequence[Sentence], proposal: Path) -> None:
        """Called before the first step, and again when a run resumes."""
        self.sentences = sentences

    def finish(self) -> None:
        """Called after the last step, in evaluation mode."""

    def extra_inputs(self) -> list[str]:
        """One sentence for each thing that training used besides the fold's labelled sentences."""
        return []

    def encoders(self) -> dict[str, TorchEncoder]:
        """Each encoder by its name. An export has a graph for each."""
        return {}

    def heads(self) -> dict[str, nn.Module]:
        """The small layers that the scorer runs on the backbone's vectors. An export has a graph for each."""
        return {}

    def pretrained(self) -> dict[str, Any]:
        """The transformers networks, "backbone" among them. Each is saved as a folder of its name."""
        return {name: encoder.network for name, encoder in self.encoders().items()}

    def tokenizers(self) -> dict[str, Any]:
        """The tokenizers, each by the name of the folder in which it is saved."""
        return {"backbone": self.pieces.tokenizer}

    @property
    def has_probe(self) -> bool:
        return False

    def parts(self) -> Parts:
        """What a scorer needs. Call it once the weights are finished."""
        context = self.context
        with device_lock(self.device.place):
            own = {name: weight.detach().cpu().numpy() for name, weight in self.named_parameters(recurse=False)}
        return Parts(
            context.method,
            self.settings,
            self.labels,
            context.splitting,
            self.pieces,
            context.piece_limit,
            encoders=self.encoders(),
            heads={name: partial(_numpy_head, head) for name, head in self.heads().items()},
            arrays=self.arrays | own,
            network=self,
        )

    def run(
        self, score: Callable[[Sequence[Sentence]], list[list[Scored]]], sentences: Sequence[Sentence]
    ) -> Iterator[list[Scored]]:
        """Call `score` in the device's precision, on fewer sentences at a time if memory runs out."""
        use_one_thread_after_fork()
        with torch.inference_mode(), self.device.autocast():
            return chain.from_iterable(run_halving(score, sentences, self.device.place))

    def save(self, folder: Path) -> dict[str, NDArray[Any]]:
        """Write the pretrained networks and their tokenizers. Returns all other weights, for `restore`."""
        for name, tokenizer in self.tokenizers().items():
            tokenizer.save_pretrained(folder / name)
        with device_lock(self.device.place):
            for name, network in self.pretrained().items():
                save_network(network, folder / name)
            arrays = self.arrays | {name: tensor.detach().cpu().numpy() for name, tensor in self.own_tensors().items()}
        # safetensors would write another order of elements wrongly.
        return {name: np.asarray(array, order="C") for name, array in arrays.items()}

    def restore(self, stored: Mapping[str, NDArray[Any]]) -> bool:
        """Take the weights that `save` returned, and move to the device. Returns False if they do not fit."""
        tensors = self.own_tensors()
        self.arrays = {name: array for name, array in stored.items() if name not in tensors}
        for name, tensor in tensors.items():
            # A buffer that starts empty takes its size from the training data.
            if name not in stored or (tensor.numel() and tensor.shape != stored[name].shape):
                return False
            tensor.data = torch.from_numpy(stored[name]).clone()
        keep_cast_weights(self)
        with device_lock(self.device.place):
            self.to(self.device.place).eval()
        return bool(self.arrays) == self.has_probe

    def own_tensors(self) -> dict[str, Tensor]:
        """The weights and buffers that belong to none of `pretrained`. One that is tied to another counts once."""
        saved = {t for network in self.pretrained().values() for t in network.state_dict(keep_vars=True).values()}
        names = {tensor: name for name, tensor in self.state_dict(keep_vars=True).items() if tensor not in saved}
        return {name: tensor for tensor, name in names.items()}

    def tensor(self, values: Any) -> Tensor:
        """Integers as a tensor on the network's device."""
        return to_device(values, self.device.place)


class FineTuned(Network[S], ABC):
    """A network that the trainer fits by gradient descent."""

    # Whether `loss` can take part of a step, after running out of memory.
    splits_steps: ClassVar[bool] = True

    @abstractmethod
    def loss(self, examples: Sequence[Example], step: Step) -> Tensor:
        """The share of `step`'s loss that comes from `examples`: the shares of a step's parts add up to its loss."""

    def transfer_from(self, source: Network[Any]) -> None:
        """Take over what was learned from the method's `source_task`: by default, the backbone's weights."""
        self.pretrained()["backbone"].load_state_dict(source.pretrained()["backbone"].state_dict())


class EncoderNetwork(FineTuned[S]):
    """A fine-tuned network whose backbone is an encoder. `kind` names its transformers auto class."""

    def __init__(self, context: MethodContext[S], kind: str = "AutoModel") -> None:
        super().__init__(context)
        self.encoder = TorchEncoder(load_network(context.source, kind), self.pieces)

    def encoders(self) -> dict[str, TorchEncoder]:
        return {"backbone": self.encoder}


def run_head(head: nn.Module, vectors: Tensor) -> Tensor:
    """Run a small layer in float32, whatever the backbone's precision."""
    with torch.autocast(vectors.device.type, enabled=False):
        return head(vectors)


def _numpy_head(head: nn.Module, vectors: Any) -> NDArray[Any]:
    return run_head(head, torch.as_tensor(vectors)).cpu().numpy()
