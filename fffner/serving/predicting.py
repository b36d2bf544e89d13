"""The routes that predict: fffner's own, Hugging Face's token classification, and doccano's auto-labelling."""

import asyncio
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, HTTPException, Request
from starlette.concurrency import run_in_threadpool

from fffner.config.thresholds import Threshold
from fffner.errors import ConfigError
from fffner.formats.options import Notes
from fffner.formats.writers.tools import doccano_lines
from fffner.records import Entity, Record
from fffner.serving import schemas
from fffner.serving.batching import Batcher, QueueFullError
from fffner.serving.failures import Failure
from fffner.serving.reloading import ModelWatcher, Served

if TYPE_CHECKING:
    from fffner.model.model import Model

_FAILURES: dict[int | str, dict[str, Any]] = {
    401: {"model": Failure, "description": "The token is missing or wrong"},
    413: {"model": Failure, "description": "Too many texts, too long a text, or too large a body"},
    422: {"model": Failure, "description": "Bad input; the message names the field"},
    503: {"model": Failure, "description": "The queue is full"},
}
# nginx's status for a client that left before the reply. Only the metrics see it.
_CLIENT_LEFT = 499
# Choosing among more candidates than this would hold up the other requests, so a thread does it.
_FEW_CANDIDATES = 500


def prediction_routes(watcher: ModelWatcher | None, batcher: Batcher) -> APIRouter:
    """There is no `watcher` if the service only learns from Label Studio."""
    router = APIRouter()

    def served() -> Served:
        if watcher is None:
            raise HTTPException(404, "This service was started without a model. It serves Label Studio alone.")
        return watcher.current

    async def predicted(
        request: Request, texts: Sequence[str], threshold: Threshold = None, nested: bool = False
    ) -> list[Record]:
        model = served().model
        try:
            thresholds = model.thresholds_for(threshold)
        except ConfigError as error:
            raise HTTPException(422, f"threshold: {error}") from None
        scored = await candidates(request, batcher, model, texts, min(thresholds.values()), nested)
        decided = (model.decide(record, thresholds, nested=nested) for record in scored)
        if sum(len(record.entities) for record in scored) <= _FEW_CANDIDATES:
            return list(decided)
        return await run_in_threadpool(list, decided)

    @router.post("/predict", response_model=schemas.PredictReply, responses=_FAILURES)
    async def predict(body: schemas.PredictRequest, request: Request) -> Any:
        """Find the entities in each text."""
        records = await predicted(request, body.texts, body.threshold, body.nested)
        return {"records": [record.to_dict() for record in records]}

    @router.post("/", response_model=list[schemas.EntityGroup] | list[list[schemas.EntityGroup]], responses=_FAILURES)
    async def token_classification(body: schemas.TokenClassificationRequest, request: Request) -> Any:
        """Find entities, in the shape of Hugging Face's token classification. A list of texts gives a list of lists."""
        ignored = (body.parameters and body.parameters.ignore_labels) or ()
        records = await predicted(request, [body.inputs] if isinstance(body.inputs, str) else body.inputs)
        groups = [[_group(e) for e in record.entities if e.label not in ignored] for record in records]
        return groups[0] if isinstance(body.inputs, str) else groups

    @router.post("/doccano", responses=_FAILURES)
    async def doccano(body: schemas.DoccanoRequest, request: Request) -> list[schemas.DoccanoSpan]:
        """Find entities, in the shape that doccano's auto-labelling stores."""
        lines = doccano_lines(await predicted(request, [body.text]), Notes())
        spans = (span for line in lines for span in json.loads(line)["label"])
        return [schemas.DoccanoSpan(label=label, start_offset=start, end_offset=end) for start, end, label in spans]

    @router.get("/model")
    async def model() -> schemas.ModelFacts:
        """What is being served."""
        model, version = served()
        return schemas.ModelFacts(version=version, method=model.manifest.method, thresholds=model.thresholds)

    return router


async def candidates(
    request: Request, batcher: Batcher, model: "Model", texts: Sequence[str], floor: float, nested: bool
) -> list[Record]:
    """Wait for the batcher's answer. If the client hangs up first, the rest of its work is dropped."""
    try:
        answer = asyncio.wrap_future(batcher.submit(model, texts, floor=floor, nested=nested))
    except QueueFullError:
        raise HTTPException(503, "The queue is full. Try again in a moment.", {"Retry-After": "1"}) from None
    # The body has been read, so no other message can come.
    hang_up: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, hang_up], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise HTTPException(_CLIENT_LEFT, "The client has left.")
        return answer.result()
    finally:
        answer.cancel()
        hang_up.cancel()


def _group(entity: Entity) -> dict[str, Any]:
    place = {"start": entity.start, "end": entity.end}
    return {"entity_group": entity.label, "score": entity.score, "word": entity.text, **place}
