"""More of DVC, for real, on an installed package and a tiny model."""

import json
import re
import shutil
from pkgutil import resolve_name

import pytest
from installs import copy_project, install, make_tiny, new_workspace
from ruamel.yaml import YAML
from tiny import ROOT, distinct_toy_corpus
from workspaces import stages_run

from fffner.formats import write
from fffner.pipeline.plan import Plan, Run, check_settings

pytestmark = pytest.mark.slow

RUN = "runs/toy/fff/some/tiny/5-0"


def test_an_experiment_with_a_new_threshold_scores_nothing_again(reproduced):
    output = reproduced.run("dvc", "exp", "run", "-S", "evaluate.threshold=1.0")
    assert stages_run(output) == ["evaluate", "report"]
    changes = json.loads(reproduced.run("dvc", "metrics", "diff", "--json"))["reports/metrics.json"]
    assert next(change for key, change in changes.items() if key.endswith(".recall"))["diff"] < 0
    reproduced.run("dvc", "plots", "show")
    page = (reproduced.folder / "dvc_plots/index.html").read_text()
    assert all(title in page for title in ("Loss", "F1", "Confusions"))
    reproduced.run("git", "checkout", "params.yaml")  # an experiment leaves its parameters in the workspace
    assert stages_run(reproduced.run("dvc", "repro")) == ["evaluate", "report"]


def test_the_benchmark_command_gives_the_metrics_of_dvc(reproduced):
    reproduced.run("fffner", "benchmark")
    assert_same_metrics(reproduced)


def assert_same_metrics(workspace):
    files = [workspace.folder / f"work/{route}/{RUN}/evaluation/metrics.json" for route in ("pipeline", "benchmark")]
    assert files[0].read_text() == files[1].read_text()


def test_a_student_is_a_stage_and_a_row_of_its_own(reproduced):
    reproduced.change({"distill": {"students": ["some/tiny"], "sample": {"epochs": 1}, "train": {"min_f1": 0}}})
    assert stages_run(reproduced.run("dvc", "repro")) == ["distill", "score_student", "evaluate_student", "report"]
    assert len(json.loads((reproduced.folder / "reports/metrics.json").read_text())) == 2
    assert "unlabelled sentences, model-labelled by fff" in (reproduced.folder / "reports/report.html").read_text()


def test_edited_data_is_ingested_again(reproduced):
    path = reproduced.folder / "data/toy/test.jsonl"
    path.write_text(path.read_text() + '{"text": "A new line.", "entities": [{"start": 6, "end": 99, "label": "X"}]}\n')
    with pytest.raises(AssertionError, match=r"test\.jsonl, line 11"):
        reproduced.run("dvc", "repro")


def test_a_workspace_of_format_1_still_runs(fresh_workspace, backbone, tmp_path):
    workspace, stored = fresh_workspace, ROOT / "tests/fixtures/workspace-format-1"
    shutil.copy(stored / "stages.yaml", workspace.folder / "dvc.yaml")  # renamed, or the checkout's DVC would run it
    for name in ("params.yaml", "prefect.yaml"):
        shutil.copy(stored / name, workspace.folder)
    make_tiny(workspace, backbone())
    workspace.run("dvc", "repro")
    assert next(iter(json.loads((workspace.folder / "reports/metrics.json").read_text()).values()))["f1"] > 50
    plan = Plan.for_dvc(stored)
    check_settings([Run(plan, "sample", method) for method in plan.params.methods])
    for deployment in YAML(typ="safe").load(stored / "prefect.yaml")["deployments"]:
        assert resolve_name(deployment["entrypoint"]).name == "fffner"
    write(distinct_toy_corpus()[:30], "jsonl", workspace.folder / "data/annotations/first.jsonl")
    with workspace.serving(tmp_path / "log") as server:
        server.complete("benchmark")
        assert server.artifact(server.complete("retrain")).startswith("# v1 is promoted.")
    assert_same_metrics(workspace)


def test_a_dvc_file_of_format_1_runs_students_and_names_its_replacement(fresh_workspace, backbone):
    workspace, stored = fresh_workspace, ROOT / "tests/fixtures/workspace-format-1"
    shutil.copy(stored / "stages.yaml", workspace.folder / "dvc.yaml")
    shutil.copy(stored / "params.yaml", workspace.folder)
    make_tiny(workspace, backbone())
    workspace.change({"distill": {"students": ["some/tiny"], "sample": {"epochs": 1}, "train": {"min_f1": 0}}})
    advice = re.search(r"Copy (.+) over it", workspace.run("sh", "-c", "dvc repro 2>&1"))
    metrics = (workspace.folder / "reports/metrics.json").read_text()
    assert len(json.loads(metrics)) == 2
    workspace.commit()

    shutil.copy(advice[1], workspace.folder / "dvc.yaml")
    assert "older fffner" not in workspace.run("sh", "-c", "dvc repro 2>&1")
    assert (workspace.folder / "reports/metrics.json").read_text() == metrics
    assert stages_run(workspace.run("dvc", "repro")) == []


def test_a_preset_runs_through_dvc_on_an_install_from_a_git_url(backbone, tmp_path):
    source = copy_project(tmp_path / "source")
    workspace = new_workspace(install(f"git+file://{source.folder}", tmp_path), tmp_path, backbone())
    presets = {"names": ["table1"], "folds": [0], "datasets": ["ontonotes"], "methods": ["fff"]}
    stand_ins = {
        "backbones": {"google-bert/bert-base-uncased": backbone()},
        "data": {"custom": {"ontonotes": "data/toy"}},
    }
    workspace.change({"presets": presets, **stand_ins})
    workspace.run("dvc", "repro", "preset")
    assert "Table 1" in (workspace.folder / "reports/table1/report.html").read_text()
    assert len(json.loads((workspace.folder / "reports/table1/metrics.json").read_text())) == 1
