"""Parameters, presets and the skipping of finished runs, in one process."""

import json
import shutil

import pytest
from tiny import GLANCE, ROOT, toy_corpus

from fffner import ConfigError
from fffner.config.base import merge
from fffner.datasets import BENCHMARKS
from fffner.formats import write
from fffner.methods import METHODS
from fffner.paper.presets import PRESETS
from fffner.pipeline.benchmark import check_settings, run_all
from fffner.pipeline.estimate import describe_estimates, estimate
from fffner.pipeline.params import Params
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


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_runs_end_to_end(preset, make_plan):
    """On its first data set: the others repeat the same systems."""
    plan = make_plan(preset, presets={"folds": [0], "datasets": ["conll2003"]})
    runs = list_runs(plan.params, preset)
    assert run_all(plan, runs) == {}
    plan.report(runs, preset)
    assert len(json.loads((plan.reports / "metrics.json").read_text())) == len(runs)
    page = (plan.reports / "report.html").read_text()
    assert PRESETS[preset].title in page
    assert ("not run" in page) == any(cell.dataset != "conll2003" for cell in PRESETS[preset].cells)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_cell_of_a_preset_has_valid_settings(preset, make_plan):
    plan = make_plan(preset)
    runs = list_runs(plan.params, preset)
    check_settings(plan, runs)
    assert len({plan.folder(run) for run in runs}) == len(runs)


def test_finished_stages_are_skipped_and_a_change_reruns_what_follows(make_plan):
    axes = {"datasets": ["atis"], "methods": ["fff"], "backbones": ["default"], "shots": [2], "folds": [0]}

    def ran(**changes):
        plan = make_plan(run=axes, **changes)
        return [
            name for run in list_runs(plan.params) for name, owner in run.stages if plan.stage(name, owner).finish()
        ]

    assert ran() == ["ingest", "validate", "split", "propose", "sample", "train", "score", "evaluate"]
    assert ran() == []
    assert ran(distill={"students": ["default"], **GLANCE}) == ["distill", "score", "evaluate"]
    assert ran(evaluate={"threshold": 0.9}) == ["evaluate"]
    assert ran(methods={"fff": {"train": {"learning_rate": 1e-3}}}) == ["train", "score", "evaluate"]


def test_a_failed_run_loses_no_other_and_a_dry_run_trains_nothing(make_plan):
    axes = {"datasets": ["snips"], "methods": ["genre", "tagger"], "backbones": ["default"], "shots": [2], "folds": [0]}
    plan = make_plan(run=axes)
    runs = list_runs(plan.params)
    assert all(own.seconds > 0 for own in estimate(plan, runs))
    assert not plan.folder(runs[1]).exists()
    errors = run_all(plan, runs)
    assert list(errors) == runs[:1]
    assert "encoder-decoder" in errors[runs[0]]
    assert "fold 0: finished\n1 of 2 runs to do" in describe_estimates(list(estimate(plan, runs)))


def test_the_shipped_params_name_every_method_and_section():
    """DVC fails on a parameter that the file lacks."""
    methods = Params.load(ROOT).methods
    assert set(methods) == set(METHODS)
    assert all(set(own) == {"recipe", "propose", "sample", "train", "model"} for own in methods.values())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_params_survive_encodings_and_line_ends(encoding, line_end, tmp_path):
    text = "# Größe\nrun:\n  shots: [5, full]\nmethods:\n  fff:\n    train: {learning_rate: 2e-5}\n"
    (tmp_path / "params.yaml").write_bytes(text.replace("\n", line_end).encode(encoding))
    params = Params.load(tmp_path)
    assert (params.run.shots, params.methods["fff"]) == ([5, "full"], {"train": {"learning_rate": 2e-5}})


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("Run: {}", "Unknown key 'Run'. Did you mean 'run'"),
        ("run: {metods: [fff]}", "in 'run': Unknown key 'metods'. Did you mean 'methods'"),
        ("run: {methods: [FFF]}", "Did you mean 'fff'"),
        ("run: {shots: [0]}", "shots from 1 up, or 'full'"),
        ("run: {folds: [1, 1]}", "stands twice"),
        ("run: {datasets: [../mine]}", "A path goes under data.custom"),
        ("seed: 1\nrun:\n\tfolds: [1]", "line 3.*not tabs"),
        ("seed: 1\nscore:\xa0{}\nrun: {}", "line 2.*no-break space"),
        ("seed: 1\nseed: 2", "line 2.*duplicate key"),
        ("My parameters\nseed: 1", "line 2"),
        ("evaluate:\n  threshold: 0,5", "evaluate.threshold.*found '0,5'"),
        ("format_version: 2\nnew_key: 1", "format 2.*Upgrade fffner"),
        ("[" * 5000, "not YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_params_name_the_file_and_the_cause(text, says, tmp_path):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(ConfigError, match=r"params\.yaml.*" + says):
        Params.load(tmp_path)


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
