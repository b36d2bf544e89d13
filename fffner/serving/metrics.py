"""The service's Prometheus metrics. No label holds anything that a client chose."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

REQUESTS = Counter("fffner_requests", "Requests answered.", ["route", "status"], registry=REGISTRY)
REQUEST_SECONDS = Histogram("fffner_request_seconds", "Time from request to reply.", ["route"], registry=REGISTRY)
BATCH_TEXTS = Histogram(
    "fffner_batch_texts", "Texts in each batch.", buckets=[2**power for power in range(10)], registry=REGISTRY
)
QUEUED_REQUESTS = Gauge("fffner_queued_requests", "Requests that wait for the model.", registry=REGISTRY)
RELOADS = Counter("fffner_reloads", "Changes of the model's folder.", ["outcome"], registry=REGISTRY)
for _outcome in ("loaded", "failed"):  # an alert on a rise needs the zero before it
    RELOADS.labels(_outcome)


class Measure:
    """Middleware that counts and times requests."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def noting(message: Message) -> None:
            if message["type"] == "http.response.start":
                # No route has a parameter in its path. A request that was refused or matched nothing has no route.
                route = f"{scope['method']} {scope['path']}" if _is_routed(scope) else "other"
                REQUESTS.labels(route, message["status"]).inc()
                REQUEST_SECONDS.labels(route).observe(time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, noting)


def _is_routed(scope: Scope) -> bool:
    return scope["method"] in getattr(scope.get("route"), "methods", ())
