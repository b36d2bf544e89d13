"""Presets and the skipping of finished runs, in one process."""

import json
import shutil

import pytest
from tiny import GLANCE, ROOT, toy_corpus

from fffner import ConfigError
from fffner.config.base import merge
from fffner.datasets.benchmarks import BENCHMARKS
from fffner.datasets.paper import PRESETS
from fffner.formats import write
from fffner.methods import METHODS
from fffner.pipeline.benchmark import check_settings, run_all, write_report
from fffner.pipeline.estimate import describe_estimates, estimate
from fffner.pipeline.graph import TRAIN, last_stage
from fffner.pipeline.plan import benchmark_plan
from fffner.pipeline.runs import list_runs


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
        patch.setattr("fffner.pipeline.stages.ingest.BENCHMARKS", {})  # or their checksums would refuse the toy corpus
        yield lambda preset=None, **changes: benchmark_plan(folder, preset, merge(base, changes))


@pytest.mark.parametrize(
    "preset", [name if name == "table4" else pytest.param(name, marks=pytest.mark.slow) for name in PRESETS]
)
def test_every_preset_runs_end_to_end(preset, make_plan):
    """On its first data set: the others repeat the same systems."""
    plan = make_plan(preset, presets={"folds": [0], "datasets": ["conll2003"]})
    runs = list_runs(plan.params, preset)
    assert run_all(plan, runs) == {}
    write_report(plan, runs, preset)
    assert len(json.loads((plan.reports / "metrics.json").read_text())) == len(runs)
    page = (plan.reports / "report.html").read_text()
    assert PRESETS[preset].title in page
    assert ("not run" in page) == any(cell.dataset != "conll2003" for cell in PRESETS[preset].cells)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_cell_of_a_preset_has_valid_settings(preset, make_plan):
    plan = make_plan(preset)
    runs = list_runs(plan.params, preset)
    check_settings(plan, runs)
    assert len({TRAIN.path(plan, run) for run in runs}) == len(runs)


def test_finished_stages_are_skipped_and_a_change_reruns_what_follows(make_plan):
    axes = {"datasets": ["atis"], "methods": ["fff"], "backbones": ["default"], "shots": [2], "folds": [0]}

    def ran(**changes):
        plan = make_plan(run=axes, **changes)
        jobs = (stage.job(plan, run) for run in list_runs(plan.params) for stage in last_stage(run).lineage)
        return [job.stage for job in jobs if job.run_if_stale()]

    assert ran() == ["ingest", "validate", "split", "propose", "sample", "train", "score", "evaluate"]
    assert ran() == []
    assert ran(distill={"students": ["default"], **GLANCE}) == ["distill", "score_student", "evaluate_student"]
    assert ran(evaluate={"threshold": 0.9}) == ["evaluate"]
    assert ran(methods={"fff": {"train": {"learning_rate": 1e-3}}}) == ["train", "score", "evaluate"]


def test_a_failed_run_loses_no_other_and_a_dry_run_trains_nothing(make_plan):
    axes = {"datasets": ["snips"], "methods": ["genre", "tagger"], "backbones": ["default"], "shots": [2], "folds": [0]}
    plan = make_plan(run=axes)
    runs = list_runs(plan.params)
    assert all(cost.seconds > 0 for cost in estimate(plan, runs))
    assert not TRAIN.path(plan, runs[1]).parent.exists()
    errors = run_all(plan, runs)
    assert list(errors) == runs[:1]
    assert "encoder-decoder" in errors[runs[0]]
    assert "fold 0: finished\n1 of 2 runs to do" in describe_estimates(list(estimate(plan, runs)))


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
        check_settings(plan, list_runs(plan.params))
