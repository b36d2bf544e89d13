"""The hand-written dvc.yaml says what the graph in flows/ says."""

import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from tiny import ROOT

from fffner.flows import graphs
from fffner.pipeline.jobs import Runner
from fffner.pipeline.plan import Plan
from fffner.tasks import stages

DVC = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]
LISTS = {
    "dataset": "${run.datasets}",
    "method": "${run.methods}",
    "backbone": "${run.backbones}",
    "shots": "${run.shots}",
    "fold": "${run.folds}",
    "student": "${distill.students}",
}


@pytest.fixture(scope="module")
def jobs():
    """One job of each stage, by its name."""
    submit = Runner()
    for run in Plan.for_benchmark(ROOT, None, {"distill": {"students": ["default"]}}).runs():
        graphs.evaluation(submit, run)
    return {job.name: job for job in submit.jobs.values()}


def in_dvc(template):
    return template.replace("{", "${item.")


def output_of(name):
    return (Plan.for_dvc(ROOT).work / in_dvc(getattr(stages, name).output)).as_posix()


def test_dvc_has_the_graphs_stages_and_three_of_its_own(jobs):
    assert list(DVC) == ["code", "watch", *jobs, "report", "preset"]


def test_each_stage_has_the_graphs_edges_output_params_and_code(jobs):
    for name, job in jobs.items():
        stage = getattr(stages, name)
        inputs = [output_of(parent.name) for parent in job.inputs.values()] or ["work/pipeline/sources"]
        assert {"params": [], **DVC[name]} == {
            "matrix": {axis: LISTS[axis] for axis in stage.axes},
            "cmd": f"fffner stage {name} ${{item}}",
            "deps": [*inputs, f"work/pipeline/code/{job.code}.txt"],
            "params": list(map(in_dvc, stage.params)),
            "outs": [output_of(name)],
        }


def test_the_report_follows_every_evaluation_and_a_preset_every_parameter(jobs):
    for name in ("evaluate", "evaluate_student", "validate"):
        assert any(Path(output_of(name)).is_relative_to(folder) for folder in DVC["report"]["deps"])
    read = {key.partition(".")[0] for name in jobs["evaluate"].lineage for key in getattr(stages, name).params}
    assert set(DVC["preset"]["params"]) == {"presets", *read}
    assert all("work/pipeline/code/all.txt" in DVC[name]["deps"] for name in ("report", "preset"))


def test_no_command_has_quotes_or_unquoted_text():
    for stage in DVC.values():
        command = stage.get("do", stage)["cmd"]
        assert command.removesuffix(" ${item}").replace(" ", "_").isidentifier()


def test_a_dvc_stage_starts_without_torch_or_prefect():
    program = "import sys, fffner.flows.graphs; print(*{'torch', 'prefect', 'great_expectations'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
