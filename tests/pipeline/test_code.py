"""The code behind a stage is derived from its imports, and an edit to it reruns the stage on every route."""

import json
import re
from dataclasses import replace

import grimp
import pytest
from tiny import GLANCE, ROOT, distinct_toy_corpus
from workspaces import stages_run

from fffner import ConfigError
from fffner.formats import write
from fffner.methods import METHODS
from fffner.pipeline.code import package_files, source_files
from fffner.pipeline.graph import INGEST, REPORT, STAGES, TRAIN
from fffner.pipeline.plan import benchmark_plan
from fffner.pipeline.runs import Run

FUNCTIONS = {REPORT, "fffner.pipeline.stages.predict:predict", "fffner.retraining.steps:score"}
RUN = "runs/toy/fff/some/tiny/5-0"


def modules_behind(function):
    return {re.sub(r"(/__init__)?\.py$", "", file).replace("/", ".") for file in source_files(function)}


def test_a_stages_code_holds_all_that_an_independent_import_graph_finds():
    imports = grimp.build_graph("fffner", exclude_type_checking_imports=True, cache_dir=None)
    for function in FUNCTIONS | {stage.function for stage in STAGES}:
        modules = modules_behind(function)
        assert function.partition(":")[0] in modules
        for module in modules & imports.modules:
            assert imports.find_modules_directly_imported_by(module) <= modules, (function, module)


def test_methods_and_templates_count_though_nothing_imports_them():
    assert {name.partition(":")[0] for name in METHODS.values()} < modules_behind(TRAIN.function)
    assert "fffner/reporting/templates/report.html" in source_files(REPORT)
    assert not any("methods" in file or "reporting" in file for file in source_files(INGEST.function))


def test_no_module_is_imported_in_a_way_that_cannot_be_followed():
    dynamic = [file for file, code in package_files().items() if re.search(rb"import_module\(|__import__", code)]
    assert dynamic == ["fffner/__init__.py"]  # for the public names, which no stage uses


def test_a_worker_with_other_code_than_the_flow_refuses_the_job(tmp_path):
    job = INGEST.job(replace(benchmark_plan(ROOT, None, {}), workspace=tmp_path), Run("sample"))
    object.__setattr__(job, "code", "as the flow's process hashed it")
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
def test_dvc_reruns_a_stage_and_a_preset_after_an_edit(checkout, backbone):
    presets = {"names": ["table1"], "folds": [0], "datasets": ["ontonotes"], "methods": ["fff"]}
    backbones = {"google-bert/bert-base-uncased": backbone()}
    checkout.change({"presets": presets, "backbones": backbones, "data": {"custom": {"ontonotes": "data/toy"}}})
    checkout.change({"methods": {"fff": GLANCE}})
    checkout.run("dvc", "repro")
    checkout.edit_code("pipeline/stages/evaluate.py")
    [preset_run] = (checkout.folder / "work/benchmark/runs/ontonotes").rglob("5-0*")
    ran = []
    assert remade(checkout, preset_run, lambda: ran.extend(stages_run(checkout.run("dvc", "repro")))) == {"evaluation"}
    assert sorted(ran) == ["evaluate", "preset"]
    for module in ("model/decoding.py", "model/folder.py", "datasets/folds.py"):
        checkout.edit_code(module)
        stale = {name.partition("@")[0] for name in json.loads(checkout.run("dvc", "status", "--json"))}
        assert {"train", "score", "preset"} <= stale and "watch" not in stale
        checkout.run("git", "checkout", f"fffner/{module}")


@pytest.mark.slow
def test_the_command_and_the_flows_rerun_a_stage_after_an_edit(checkout, toy_folder, tmp_path):
    checkout.change({"methods": {"fff": GLANCE}})
    checkout.run("fffner", "benchmark")
    checkout.edit_code("pipeline/stages/evaluate.py")
    assert remade(checkout, f"work/benchmark/{RUN}", lambda: checkout.run("fffner", "benchmark")) == {"evaluation"}
    with checkout.serving(tmp_path / "log") as server:

        def predict():
            server.complete("predict", corpus="data/toy", output="found", model=str(toy_folder))

        predict()
        checkout.edit_code("pipeline/stages/evaluate.py")
        assert remade(checkout, f"work/benchmark/{RUN}", lambda: server.complete("benchmark")) == {"evaluation"}
        assert remade(checkout, "found", predict) == set()
        checkout.edit_code("model/decoding.py")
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
    checkout.edit_code("model/folder.py")
    assert remade(checkout, folder, retrain_until_dvc_fails) == {"model"}
