"""What `fffner init` makes, and what the wheel must hold for it."""

import tomllib

import pytest
from tiny import ROOT

from fffner.pipeline.dvc_file import dvc_file
from fffner.pipeline.workspace import STARTER


def test_the_checkouts_dvc_file_follows_the_graph_and_the_imports():
    assert (ROOT / "dvc.yaml").read_text() == dvc_file(with_code=True), "run `make dvc.yaml`"


def test_a_new_workspace_starts_as_the_checkout_does():
    files = [path.relative_to(STARTER) for path in STARTER.rglob("*") if path.is_file()]
    assert {f"data/sample/{path.name}" for path in ROOT.glob("data/sample/*")} < set(map(str, files))
    for name in files:
        assert (STARTER / name).read_bytes() == (ROOT / (name if name.suffix else f".{name}")).read_bytes(), name


@pytest.mark.parametrize("with_code", [True, False])
def test_no_command_of_dvc_has_quotes_or_unquoted_text(with_code):
    commands = [line.partition("cmd: ")[2] for line in dvc_file(with_code=with_code).splitlines() if "cmd: " in line]
    assert len(commands) > 10
    assert all(command.removesuffix(" ${item}").replace(" ", "").isalpha() for command in commands)


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("fffner/**/__init__.py")} <= set(listed)
