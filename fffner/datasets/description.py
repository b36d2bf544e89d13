"""What a custom data set says about itself in `dataset.yaml`."""

from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints
from ruamel.yaml import YAML, YAMLError

from fffner.config.base import Settings
from fffner.errors import InputError

DESCRIPTION = "dataset.yaml"


class Description(Settings):
    title: str = ""
    credit: str = ""
    model_labelled: bool = False
    label_names: dict[str, Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]] = {}  # noqa: RUF012


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION
    if not path.is_file():
        return Description()
    try:
        values = YAML(typ="safe").load(path)
    except (OSError, YAMLError) as error:
        raise InputError(f"{path} cannot be read as YAML: {error}") from error
    return Description.parse({} if values is None else values, str(path))
