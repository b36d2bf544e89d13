"""`fffner host`."""

from typing import Annotated

import typer

from fffner.cli import options


def host(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model folder, such as models/current.")],
    address: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="Where to listen. Any but loopback needs FFFNER_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    device: options.DeviceName = None,
) -> None:
    """Serve a model over HTTP, with a page to try it on."""
    from fffner.serving.server import run_service

    run_service(model, address, port, device)
