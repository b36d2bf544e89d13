"""The `fffner` command. Commands import what they need when they run, so that `--help` and `convert` start at once."""

import logging
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from fffner.cli import annotations, faster, models, pipeline, retraining
from fffner.errors import FffnerError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    annotations.check,
    annotations.convert,
    models.train,
    models.predict,
    models.evaluate,
    models.suggest,
    faster.distill,
    faster.export,
    pipeline.init,
    pipeline.benchmark,
    pipeline.serve,
    retraining.retrain,
    retraining.versions,
    retraining.rollback,
    retraining.prune,
):
    app.command()(command)
app.command(hidden=True)(pipeline.stage)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"fffner {version('fffner')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Train a named-entity recogniser from a few dozen annotated sentences."""


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("" if record.levelno < logging.WARNING else f"{record.levelname.title()}: ") + super().format(record)


class _Handler(logging.Handler):
    """Looks standard error up for each line, since a progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def main() -> None:
    handler, logger = _Handler(), logging.getLogger("fffner")
    handler.setFormatter(_Formatter())
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="fffner")
    except FffnerError as error:
        logger.error("%s", error)
        sys.exit(1)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
