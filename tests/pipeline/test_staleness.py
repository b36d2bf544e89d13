"""A change to fffner's code, or an upgrade, reruns the stages that depend on it, on every route."""

import shutil
from importlib.metadata import version

import pytest
from tiny import GLANCE, ROOT, distinct_toy_corpus
from workspaces import Workspace, stages_run

from fffner import ConfigError
from fffner.formats import write
from fffner.pipeline.plan import Plan
from fffner.tasks import stages

RUN = "runs/toy/fff/some/tiny/5-0"
CHEAP = ["ingest", "validate", "split", "evaluate"]
EVERY = ["ingest", "validate", "split", "propose", "sample", "train", "score", "evaluate"]


def upgrade(workspace, base, module):
    """Have the workspace import a copy of its installed fffner in which one file differs."""
    package = workspace.run("python", "-c", "import fffner; print(*fffner.__path__)").strip()
    shutil.copytree(package, base / "upgraded/fffner")
    Workspace(base / "upgraded", {}).edit_code(module)
    workspace.environment["PYTHONPATH"] = str(base / "upgraded")


def code_versions(workspace):
    workspace.run("fffner", "stage", "code")
    return {scope: (workspace.folder / f"work/pipeline/code/{scope}.txt").read_text() for scope in ("all", "core")}


@pytest.mark.parametrize(
    ("module", "changed"),
    [
        ("decoding.py", {"all", "core"}),
        ("tasks/stages.py", {"all", "core"}),
        ("annotation/assessing.py", {"all", "core"}),  # The score stage writes an assessment.
        ("reporting/templates/report.html", {"all"}),
    ],
)
def test_an_upgrade_changes_the_hashes_that_cover_it(module, changed, reproduced, tmp_path):
    before = {path.stem: path.read_text() for path in reproduced.folder.glob("work/pipeline/code/*.txt")}
    upgrade(reproduced, tmp_path, module)
    assert {scope for scope, text in code_versions(reproduced).items() if text != before[scope]} == changed
    assert all(f"{name} {version(name).partition('+')[0]}\n" in before["core"] for name in ("torch", "transformers"))


@pytest.mark.slow
@pytest.mark.parametrize(("module", "ran"), [("decoding.py", EVERY), ("reporting/charts.py", CHEAP)])
def test_dvc_notices_an_upgrade_of_an_installed_fffner(module, ran, reproduced, tmp_path):
    upgrade(reproduced, tmp_path, module)
    assert stages_run(reproduced.run("dvc", "repro")) == [*ran, "report"]


def test_a_worker_with_other_code_than_the_flow_refuses_the_job():
    job = stages.ingest(Plan.for_benchmark(ROOT).runs()[0])
    job.source_hash = "as the flow's process computed it"
    with pytest.raises(ConfigError, match="other code than the flow"):
        job.run_if_stale()


def remade(workspace, folder, action):
    """The names of the outputs in that folder that `action` writes anew."""

    def times():
        paths = (workspace.folder / folder).iterdir()
        return {path.name: path.stat().st_mtime_ns for path in paths if not path.name.startswith(".")}

    before = times()
    action()
    return {name for name, _ in times().items() - before.items()}


@pytest.mark.slow
def test_dvc_reruns_a_preset_after_an_edit(checkout, backbone):
    presets = {"names": ["table1"], "folds": [0], "datasets": ["ontonotes"], "methods": ["fff"]}
    backbones = {"google-bert/bert-base-uncased": backbone()}
    checkout.change({"presets": presets, "backbones": backbones, "data": {"custom": {"ontonotes": "data/toy"}}})
    checkout.change({"methods": {"fff": GLANCE}})
    checkout.run("dvc", "repro", "preset")
    checkout.edit_code("reporting/charts.py")
    [preset_run] = (checkout.folder / "work/benchmark/runs/ontonotes").rglob("5-0*")
    assert remade(checkout, preset_run, lambda: checkout.run("dvc", "repro", "preset")) == {"evaluation"}


@pytest.mark.slow
def test_the_command_and_the_flows_rerun_a_stage_after_an_edit(checkout, toy_folder, tmp_path):
    checkout.change({"methods": {"fff": GLANCE}})
    checkout.run("fffner", "benchmark")
    checkout.edit_code("reporting/charts.py")
    assert remade(checkout, f"work/benchmark/{RUN}", lambda: checkout.run("fffner", "benchmark")) == {"evaluation"}
    with checkout.serving(tmp_path / "log") as server:

        def predict():
            server.complete("predict", corpus="data/toy", output="found", model=str(toy_folder))

        predict()
        checkout.edit_code("reporting/charts.py")
        assert remade(checkout, f"work/benchmark/{RUN}", lambda: server.complete("benchmark")) == {"evaluation"}
        assert remade(checkout, "found", predict) == set()
        checkout.edit_code("decoding.py")
        assert remade(checkout, "found", predict) == {"train.conll.jsonl", "test.jsonl.jsonl"}


@pytest.mark.slow
def test_an_unfinished_retraining_run_trains_again_after_an_edit(checkout):
    checkout.change({"methods": {"tagger": GLANCE}})
    write(distinct_toy_corpus()[:20], "jsonl", checkout.folder / "data/annotations/first.jsonl")
    (checkout.folder / ".dvc/config").write_text("[broken")

    def retrain_until_dvc_fails():
        with pytest.raises(AssertionError, match="DVC cannot track"):
            checkout.run("fffner", "retrain")

    folder = "work/retrain/runs/annotations/tagger/some/tiny/full-0"
    retrain_until_dvc_fails()
    checkout.edit_code("reporting/charts.py")
    assert remade(checkout, folder, retrain_until_dvc_fails) == set()
    checkout.edit_code("decoding.py")
    assert remade(checkout, folder, retrain_until_dvc_fails) == {"proposal", "samples", "data-docs", "model"}
