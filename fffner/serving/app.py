"""The FastAPI application: its routes, behind the guards."""

from collections.abc import Awaitable, Callable, Iterable
from importlib.resources import files

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp, Receive, Scope, Send

from fffner import __version__
from fffner.serving import metrics
from fffner.serving.failures import add_error_handlers
from fffner.serving.guards import Access, Guard
from fffner.serving.refusals import LogStudioRefusals

_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def create_app(routers: Iterable[APIRouter], access: Access) -> FastAPI:
    app = FastAPI(
        title="fffner",
        version=__version__,
        summary="Finds named entities in text.",
        # FastAPI's two pages of docs load their scripts from another site.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    add_error_handlers(app)
    app.add_middleware(Guard, access=access, public={*_PAGE, "/health"})
    app.add_middleware(LogStudioRefusals)
    app.add_middleware(metrics.Measure)
    app.add_middleware(_head_as_get)
    for router in routers:
        app.include_router(router)
    for path, (name, media_type) in _PAGE.items():
        app.add_api_route(path, _page_file(name, media_type), include_in_schema=False)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers at once, however busy the model is. It needs no token."""
        return {"status": "ok"}

    @app.get("/metrics", response_class=PlainTextResponse)
    async def prometheus_metrics() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(generate_latest(metrics.REGISTRY), media_type=CONTENT_TYPE_LATEST)

    return app


def _head_as_get(app: ASGIApp) -> ASGIApp:
    """FastAPI's routes do not answer HEAD. uvicorn drops the body, since its own scope still says HEAD."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        await app({**scope, "method": "GET"} if scope["method"] == "HEAD" else scope, receive, send)

    return answer


def _page_file(name: str, media_type: str) -> Callable[[], Awaitable[Response]]:
    content = (files("fffner.serving") / "page" / name).read_bytes()

    async def page_file() -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=media_type)

    return page_file
