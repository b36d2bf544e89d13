"""What `fffner init` makes, and what the wheel must hold for it."""

import tomllib

from tiny import ROOT

from fffner.pipeline.workspace import STARTER


def test_a_new_workspace_starts_as_the_checkout_does():
    files = [path.relative_to(STARTER) for path in STARTER.rglob("*") if path.is_file()]
    assert {f"data/sample/{path.name}" for path in ROOT.glob("data/sample/*")} < set(map(str, files))
    in_checkout = {"stages.yaml": "dvc.yaml", "dvcignore": ".dvcignore", "gitignore": ".gitignore"}
    for name in map(str, files):
        checkouts = (ROOT / in_checkout.get(name, name)).read_bytes().partition(b"# The checkout keeps no results")[0]
        assert (STARTER / name).read_bytes() == checkouts, name


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("fffner/**/__init__.py")} <= set(listed)
