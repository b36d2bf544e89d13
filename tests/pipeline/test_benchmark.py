"""Presets and the skipping of finished runs, in one process."""

import json
import shutil

import pytest
from tiny import GLANCE, ROOT, toy_corpus

from fffner import ConfigError
from fffner.config.base import merge
from fffner.datasets.benchmarks import BENCHMARKS
from fffner.datasets.paper import PRESETS
from fffner.flows import graphs
from fffner.formats import write
from fffner.methods import METHODS
from fffner.pipeline.estimate import describe_cost
from fffner.pipeline.jobs import Inline, Runner
from fffner.pipeline.plan import Plan, check_settings


@pytest.fixture(scope="module")
def make_plan(tmp_path_factory, backbone):
    """Every benchmark set is the toy corpus here, and every backbone a tiny one of its kind."""
    folder = tmp_path_factory.mktemp("workspace")
    shutil.copy(ROOT / "params.yaml", folder)
    write(toy_corpus(10), "jsonl", folder / "toy" / "train.jsonl")
    write(toy_corpus(4, seed=1), "jsonl", folder / "toy" / "test.jsonl")
    names = {cell.backbone for preset in PRESETS.values() for cell in preset.cells}
    families = {name: next((f for f in ("roberta", "bart", "t5") if f in name), "bert") for name in names}
    base = {
        "data": {"custom": dict.fromkeys(BENCHMARKS, "toy")},
        "backbones": {"default": backbone(), **{name: backbone(family) for name, family in families.items()}},
        "methods": dict.fromkeys(METHODS, GLANCE),
        "evaluate": {"resamples": 10},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fffner.pipeline.data_stages.BENCHMARKS", {})  # or their checksums would refuse the toy corpus
        yield lambda preset=None, **changes: Plan.for_benchmark(folder, preset, merge(base, changes))


@pytest.mark.parametrize(
    "preset", [name if name == "table4" else pytest.param(name, marks=pytest.mark.slow) for name in PRESETS]
)
def test_every_preset_runs_end_to_end(preset, make_plan):
    """On its first data set: the others repeat the same systems."""
    plan = make_plan(preset, presets={"folds": [0], "datasets": ["conll2003"]})
    assert graphs.benchmark(Inline(), plan) == {}
    assert len(json.loads((plan.reports / "metrics.json").read_text())) == len(plan.runs())
    page = (plan.reports / "report.html").read_text()
    assert PRESETS[preset].title in page
    assert ("not run" in page) == any(cell.dataset != "conll2003" for cell in PRESETS[preset].cells)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_cell_of_a_preset_has_valid_settings(preset, make_plan):
    check_settings(runs := make_plan(preset).runs())
    assert len({graphs.evaluation(Runner(), run).output for run in runs}) == len(runs)


def test_finished_stages_are_skipped_and_a_change_reruns_what_follows(make_plan):
    axes = {"datasets": ["atis"], "methods": ["fff"], "backbones": ["default"], "shots": [2], "folds": [0]}

    def ran(**changes):
        submit = Runner()
        for run in make_plan(run=axes, **changes).runs():
            graphs.evaluation(submit, run)
        return [job.name for job in submit.jobs.values() if job.run_if_stale()]

    assert ran() == ["ingest", "validate", "split", "propose", "sample", "train", "score", "evaluate"]
    assert ran() == []
    assert ran(backbones={"unused": "another/one"}, methods={"tagger": {"sample": {"epochs": 7}}}) == []
    assert ran(data={"custom": {"unused": "toy"}}) == ran() == ["ingest"]
    assert ran(distill={"students": ["default"], **GLANCE}) == ["distill", "score_student", "evaluate_student"]
    assert ran(evaluate={"threshold": 0.9}) == ["evaluate"]
    assert ran(methods={"fff": {"train": {"learning_rate": 1e-3}}}) == ["train", "score", "evaluate"]


def test_a_failed_run_loses_no_other_and_a_dry_run_trains_nothing(make_plan):
    axes = {"datasets": ["snips"], "methods": ["genre", "tagger"], "backbones": ["default"], "shots": [2], "folds": [0]}
    plan = make_plan(run=axes)
    evaluations = {run: graphs.evaluation(Runner(), run) for run in plan.runs()}
    failing, sound = evaluations
    assert describe_cost(evaluations).count("fold 0: about ") == 2
    assert not evaluations[sound].output.parent.exists()
    errors = graphs.benchmark(Inline(keep_going=True), plan)
    assert list(errors) == [failing]
    assert "encoder-decoder" in errors[failing]
    assert "encoder-decoder" in (plan.reports / "report.html").read_text("utf-8")
    assert "fold 0: finished\n1 of 2 runs to do" in describe_cost(evaluations)


def test_a_dry_run_names_the_dataset_that_cannot_be_read(make_plan):
    runs = make_plan(run={"datasets": ["gone"]}, data={"custom": {"gone": "nowhere"}}).runs()
    lines = describe_cost({run: graphs.evaluation(Runner(), run) for run in runs}).splitlines()
    assert all("cannot start" in line and "nowhere" in line for line in lines[:-1])
    assert lines[-1].startswith("0 of 2 runs to do")


@pytest.mark.parametrize(
    ("changes", "place"),
    [
        ({"run": {"methods": ["tagger"]}, "methods": {"tagger": {"train": {"learningrate": 1}}}}, "methods.tagger"),
        ({"distill": {"students": ["default"], "train": {"learningrate": 1}}}, "distill"),
    ],
)
def test_a_mistyped_setting_is_found_before_any_run(changes, place, make_plan):
    plan = make_plan(**changes)
    with pytest.raises(ConfigError, match=f"{place}.*Did you mean 'learning_rate'"):
        check_settings(plan.runs())
