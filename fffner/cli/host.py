"""`fffner host`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fffner.cli import options


def host(
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="A model folder, such as models/current, or hf://ORG/NAME.")
    ] = None,
    address: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="Where to listen. Any but loopback needs FFFNER_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    learn: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Learn live in Label Studio, and keep its annotations here.")
    ] = None,
    annotations: Annotated[
        Path | None, typer.Option(metavar="INPUT", help="What MODEL was trained on, for --learn to learn from too.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(help="The encoder that --learn uses. Default: MODEL's, or the probe's own.")
    ] = None,
    language: options.Language = None,
    assignments: options.Assignments = None,
    device: options.DeviceName = None,
) -> None:
    """Serve a model over HTTP, with a page to try it on, or learn from Label Studio as people annotate."""
    if learn is None and (model is None or backbone or language or assignments):
        raise typer.BadParameter(
            "give a MODEL, --learn DIR or both" if model is None else "--backbone, --language and --set need --learn"
        )
    if annotations and not (model and learn):
        raise typer.BadParameter("--annotations needs a MODEL and --learn")
    from fffner.serving.server import run_service

    backend = None
    if learn is not None:
        from fffner.config.base import parse_assignments
        from fffner.serving.studio.routes import studio_routes
        from fffner.training.fitting import with_flags

        settings = with_flags(parse_assignments(assignments or ()), None, language)
        backend = partial(
            studio_routes, learn, annotations=annotations, backbone=backbone, settings=settings, device=device
        )
    run_service(model, address, port, device, backend)
