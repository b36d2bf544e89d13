"""DVC and Prefect for real, on an installed package and a tiny model."""

import json
import re
import shutil
import tomllib
from pkgutil import resolve_name

import pytest
from ruamel.yaml import YAML
from tiny import ROOT, toy_corpus
from workspaces import eventually

from fffner.pipeline.benchmark import check_settings
from fffner.pipeline.job import CODE
from fffner.pipeline.plan import pipeline_plan
from fffner.pipeline.runs import Run

RUN = "runs/toy/fff/some/tiny/5-0"


def stages_run(output):
    return re.findall(r"(?:Running stage|Stage) '(\w+)[^']*'(?::| is cached)", output)


def test_dvc_repro_writes_the_reports_and_then_does_nothing(reproduced):
    metrics = json.loads((reproduced.folder / "reports/metrics.json").read_text())
    assert next(iter(metrics.values()))["f1"] > 50
    assert "<svg" in (reproduced.folder / "reports/report.html").read_text()
    assert (reproduced.folder / "reports/data-docs/toy/index.html").exists()
    assert stages_run(reproduced.run("dvc", "repro")) == []
    assert reproduced.run("git", "status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("change", "stale"),
    [
        ({"methods": {"fff": {"train": {"learning_rate": 1e-3}}}}, {"train"}),
        ({"methods": {"fff": {"sample": {"epochs": 2}}}}, {"sample", "train"}),
        ({"methods": {"tagger": {"sample": {"epochs": 2}}}}, set()),
    ],
)
def test_a_parameter_touches_only_the_stages_that_read_it(change, stale, reproduced):
    reproduced.change(change)
    try:
        assert {name.partition("@")[0] for name in json.loads(reproduced.run("dvc", "status", "--json"))} == stale
    finally:
        reproduced.run("git", "checkout", "params.yaml")


@pytest.fixture(scope="module")
def server(reproduced, tmp_path_factory):
    with reproduced.serving(tmp_path_factory.mktemp("server") / "log") as own:
        yield own


def test_the_deployment_gives_the_metrics_of_dvc(reproduced, server):
    reproduced.run("prefect", "deployment", "run", "fffner/benchmark", "--watch", "--watch-interval", "1")
    files = reproduced.folder
    for ours, theirs in [
        ("reports/benchmark/metrics.json", "reports/metrics.json"),
        (f"work/benchmark/{RUN}/evaluation/metrics.json", f"work/pipeline/{RUN}/evaluation/metrics.json"),
    ]:
        assert (files / ours).read_text() == (files / theirs).read_text()
    [artifact] = server.post("artifacts/filter")
    assert artifact["data"] == (files / "reports/benchmark/summary.md").read_text()
    eventually(
        lambda: any("10 test sentences" in line["message"] for line in server.post("logs/filter")), "the log", 20
    )


def test_no_cron_means_no_active_schedule(server):
    assert [schedule["active"] for schedule in server.deployment("retrain")["schedules"]] == [False]


def test_the_deployments_parameters_choose_runs_and_a_failure_loses_no_other(reproduced, server):
    chosen = {"datasets": ["ontonotes", "sample"], "methods": ["tagger"], "shots": [2], "folds": [1]}
    command = ["prefect", "deployment", "run", "fffner/benchmark", "--watch", "--watch-interval", "1"]
    with pytest.raises(AssertionError, match="Failed"):
        reproduced.run(*command, "--params", json.dumps(chosen))
    assert (reproduced.folder / "work/benchmark/runs/sample/tagger/some/tiny/2-1/evaluation/metrics.json").exists()
    page = (reproduced.folder / "reports/benchmark/report.html").read_text()
    assert ".words" in page and "model-labelled" in page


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


def test_a_student_is_a_stage_and_a_row_of_its_own(reproduced):
    reproduced.change({"distill": {"students": ["some/tiny"], "sample": {"epochs": 1}, "train": {"min_f1": 0}}})
    assert stages_run(reproduced.run("dvc", "repro")) == ["distill", "score_student", "evaluate_student", "report"]
    assert len(json.loads((reproduced.folder / "reports/metrics.json").read_text())) == 2
    assert "unlabelled sentences, model-labelled by fff" in (reproduced.folder / "reports/report.html").read_text()


def test_edited_data_is_ingested_again(reproduced):
    path = reproduced.folder / "data/toy/test.jsonl"
    path.write_text(path.read_text() + '{"text": "A new line.", "entities": [{"start": 6, "end": 99, "label": "X"}]}\n')
    try:
        with pytest.raises(AssertionError, match=r"test\.jsonl, line 11"):
            reproduced.run("dvc", "repro")
    finally:
        reproduced.run("git", "checkout", "data")


def test_a_workspace_of_format_1_still_runs(reproduced):
    stored = ROOT / "tests/fixtures/workspace-format-1"
    shutil.copy(stored / "stages.yaml", reproduced.folder / "dvc.yaml")  # renamed, or the checkout's DVC would run it
    reproduced.run("dvc", "repro")
    assert next(iter(json.loads((reproduced.folder / "reports/metrics.json").read_text()).values()))["f1"] > 50
    plan = pipeline_plan(stored)
    check_settings(plan, [Run("sample", method) for method in plan.params.methods])
    for deployment in YAML(typ="safe").load(stored / "prefect.yaml")["deployments"]:
        assert resolve_name(deployment["entrypoint"]).name == "fffner"


def test_a_benchmark_row_is_stored_with_its_commit_and_without_its_text(reproduced, server, tmp_path):
    program = (
        "import sys; sys.path.append(sys.argv.pop(1)); import rows;"
        "rows.ROWS = [rows.Row('tiny', 'toy', 1, backbone='some/tiny')]; import accuracy; accuracy.main()"
    )
    command = ["python", "-c", program, ROOT / "benchmarks", "--output", tmp_path]
    reproduced.change({"evaluate": {"resamples": 50}})
    with pytest.raises(AssertionError, match="Commit these changes first"):
        reproduced.run(*command)
    reproduced.commit()
    reproduced.run(*command)
    stored = json.loads(text := (tmp_path / "tiny/toy-0.json").read_text())
    metrics = json.loads((reproduced.folder / f"work/benchmark/{RUN}/evaluation/metrics.json").read_text())
    assert stored["commit"] == reproduced.run("git", "rev-parse", "HEAD").strip()
    assert stored["scores"]["f1"] == metrics["f1"] > 50
    assert not any(record.text in text for record in toy_corpus(30))


def test_a_preset_runs_through_dvc_on_an_install_from_a_git_url(source, install, backbone):
    workspace = install(f"git+file://{source.folder}")
    presets = {"names": ["table1"], "folds": [0], "datasets": ["ontonotes"], "methods": ["fff"]}
    stand_ins = {
        "backbones": {"google-bert/bert-base-uncased": backbone()},
        "data": {"custom": {"ontonotes": "data/toy"}},
    }
    workspace.change({"presets": presets, **stand_ins})
    workspace.run("dvc", "repro", "preset")
    assert "Table 1" in (workspace.folder / "reports/table1/report.html").read_text()
    assert len(json.loads((workspace.folder / "reports/table1/metrics.json").read_text())) == 1


def test_dvc_and_the_fingerprints_watch_the_same_code():
    stages = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]
    for name, paths in CODE.items():
        assert [dep for dep in stages[name]["deps"] if dep.startswith("fffner/")] == [
            f"fffner/{path}" for path in paths
        ]


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("fffner/**/__init__.py")} <= set(listed)
