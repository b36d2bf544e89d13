"""Renders the page templates. Every value is escaped."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fffner.storage.files import write_text

if TYPE_CHECKING:
    from jinja2 import Environment


def write_page(path: Path, template: str, **values: Any) -> None:
    page = _environment().get_template(template).render(values)
    # A file name that is not UTF-8 reaches messages as lone surrogates.
    write_text(path, page.encode("utf-8", "replace").decode("utf-8"))


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("fffner.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        share=_share, number="{:,}".format, duration=_duration, p_value=_p_value, counted=_counted
    )
    return environment


def _share(value: float | None) -> str:
    return "–" if value is None else f"{value:.1f}"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
