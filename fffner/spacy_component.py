"""The spaCy pipeline component: `nlp.add_pipe("fffner", config={"model": "FOLDER"})`."""

from collections.abc import Iterable, Iterator
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import filter_spans

import fffner
from fffner.errors import ModelError

if TYPE_CHECKING:
    from fffner.model.model import Model

SPANS_KEY = "fffner"

_Threshold = float | dict[str, float] | None


class _NoModelError(ModelError, AttributeError):
    """spaCy may ask `hasattr(component, "model")` before `from_disk` has brought the model."""


class Component:
    """Writes every entity to `doc.spans["fffner"]`, with `attrs["scores"]`, and the outermost ones to `doc.ents`."""

    def __init__(self, folder: str, threshold: _Threshold, nested: bool, device: str | None) -> None:
        self._folder, self._threshold, self._nested, self._device = Path(folder), threshold, nested, device
        self._model: Model | None = None

    @property
    def model(self) -> "Model":
        """Loaded at first use, since `from_disk` may bring a copy of a model whose configured folder is gone."""
        try:
            self._model = self._model or fffner.load(self._folder, device=self._device)
        except ModelError as error:
            raise _NoModelError(str(error)) from error
        return self._model

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 0) -> Iterator[Doc]:
        """`batch_size` is ignored: the model sizes its batches itself."""
        docs, again = tee(docs)
        records = self.model.predict_many((doc.text for doc in again), threshold=self._threshold, nested=self._nested)
        for doc, record in zip(docs, records, strict=True):
            # spaCy's spans are whole tokens, so an entity that ends inside a token grows to its edge.
            spans = [doc.char_span(e.start, e.end, e.label, alignment_mode="expand") for e in record.entities]
            found: list[Span] = [span for span in spans if span is not None]
            doc.spans[SPANS_KEY] = found
            doc.spans[SPANS_KEY].attrs["scores"] = [entity.score for entity in record.entities]
            taken = {token.i for entity in doc.ents for token in entity}
            doc.ents = (*doc.ents, *filter_spans(s for s in found if taken.isdisjoint(range(s.start, s.end))))
            yield doc

    def to_disk(self, path: Path, **_: Any) -> None:
        self.model.save(path, overwrite=True)

    def from_disk(self, path: Path, **_: Any) -> "Component":
        self._model = fffner.load(path, device=self._device)
        return self


@Language.factory(
    "fffner",
    assigns=["doc.ents", "doc.spans"],
    default_config={"threshold": None, "nested": False, "device": None},
)
def make_component(
    nlp: Language, name: str, model: str, threshold: _Threshold, nested: bool, device: str | None
) -> Component:
    return Component(model, threshold, nested, device)
