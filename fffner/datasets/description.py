"""What a custom data set says about itself in `dataset.yaml`."""

from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from fffner.config.base import Settings
from fffner.config.sources import read_yaml

DESCRIPTION = "dataset.yaml"


class Description(Settings):
    title: str = ""
    credit: str = ""
    model_labelled: bool = False
    label_names: dict[str, Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]] = {}  # noqa: RUF012


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION
    return Description.parse(read_yaml(path), str(path)) if path.is_file() else Description()
