"""`fffner init --data`."""

import json
import shutil

import pytest
from ruamel.yaml import YAML
from tiny import GLANCE, distinct_toy_corpus
from workspaces import Workspace

import fffner
from fffner.flows import graphs
from fffner.formats import write
from fffner.pipeline.jobs import Inline
from fffner.pipeline.plan import Plan
from fffner.pipeline.workspace import create_workspace
from fffner.storage.tables import read_records


@pytest.fixture
def export(tmp_path):
    write(distinct_toy_corpus()[:30], "jsonl", tmp_path / "Test Notes.jsonl")
    return tmp_path / "Test Notes.jsonl"


def assert_assessed(folder, route, reports):
    [model] = (folder / "work" / route).glob("runs/test_notes/probe/*/full-0/model")
    assert json.loads((model / "manifest.json").read_text())["training"]["records"] == 30
    assessed = json.loads((model.parent / "scores" / "assessment.json").read_text())
    [metrics] = json.loads((folder / reports / "metrics.json").read_text()).values()
    assert 50 < assessed["f1"] == pytest.approx(metrics["f1"], abs=0.01)
    page = (folder / reports / "report.html").read_text("utf-8")
    assert "10-fold cross-validation" in page and "Learning curve" in page


def test_a_workspace_trains_on_all_of_an_export_and_assesses_it(export, tmp_path, backbone):
    create_workspace(folder := tmp_path / "mine", export)
    assert not (folder / "data" / "sample").exists()
    Workspace(folder, {}).change({"run": {"backbones": ["tiny"]}, "backbones": {"tiny": backbone()}})
    graphs.benchmark(Inline(), Plan.for_benchmark(folder))
    assert_assessed(folder, "benchmark", "reports/benchmark")


@pytest.mark.slow
def test_dvc_runs_that_workspace(export, installed, tmp_path, backbone):
    environment = installed | {"DVC_SITE_CACHE_DIR": str(tmp_path / "dvc")}
    Workspace(tmp_path, environment).run("fffner", "init", "mine", "--data", export)
    workspace = Workspace(tmp_path / "mine", environment)
    workspace.change({"run": {"backbones": ["tiny"]}, "backbones": {"tiny": backbone()}})
    workspace.run("dvc", "repro")
    assert_assessed(workspace.folder, "pipeline", "reports")


def test_data_inside_the_workspace_is_not_copied(export, tmp_path):
    (tmp_path / "mine").mkdir()
    create_workspace(tmp_path / "mine", tmp_path / shutil.move(export, tmp_path / "mine"))
    assert YAML().load(tmp_path / "mine" / "params.yaml")["data"]["custom"] == {"test_notes": "Test Notes.jsonl"}


def test_unreadable_data_makes_no_workspace(tmp_path):
    (tmp_path / "bad.jsonl").write_text('{"text": "Tom", "entities": [[0, 9, "PER"]]}')
    with pytest.raises(fffner.InputError, match=r"bad\.jsonl, line 1"):
        create_workspace(tmp_path / "mine", tmp_path / "bad.jsonl")
    assert not (tmp_path / "mine").exists()


def test_the_assessment_keeps_a_documents_records_together(tmp_path, backbone):
    lines = [{**record.to_dict(), "meta": {"document": n % 3}} for n, record in enumerate(distinct_toy_corpus()[:30])]
    (tmp_path / "notes.jsonl").write_text("\n".join(map(json.dumps, lines)))
    create_workspace(folder := tmp_path / "mine", tmp_path / "notes.jsonl")
    Workspace(folder, {}).change({"run": {"backbones": ["tiny"]}, "backbones": {"tiny": backbone()}})
    graphs.benchmark(Inline(), Plan.for_benchmark(folder))
    assert "3-fold cross-validation" in (folder / "reports/benchmark/report.html").read_text("utf-8")


def test_unlabelled_text_reaches_the_methods_that_read_it_and_a_change_to_it_trains_again(export, tmp_path, backbone):
    create_workspace(folder := tmp_path / "mine", export)
    changes = {
        "run": {"backbones": ["tiny"], "methods": ["probe", "tagger"], "shots": [2]},
        "methods": {"tagger": GLANCE},
    }
    data = {"custom": {"texts": "texts.txt"}, "unlabelled": {"test_notes": "texts"}, "hold_out": True}
    Workspace(folder, {}).change(changes | {"backbones": {"tiny": backbone()}, "data": data})

    def inputs(**data):
        for run in Plan.for_benchmark(folder, None, {"data": data}).runs():
            graphs.evaluation(Inline(), run)
        manifests = sorted(folder.glob("work/benchmark/runs/test_notes/*/tiny/*/model/manifest.json"))
        return [json.loads(path.read_text())["extra_inputs"] for path in manifests]

    for count in (3, 4):
        (folder / "texts.txt").write_text("Ida is in Oslo now\n" * count)
        assert inputs() == [[f"{count} unlabelled sentences, for self-training."], []]
    inputs(unlabelled={"test_notes": "train"})
    texts, dev, test = (
        list(read_records(folder / f"work/benchmark/data/test_notes/{name}.parquet"))
        for name in ("unlabelled", "dev", "test")
    )
    assert texts and not any(record.entities for record in texts)
    assert not {record.text for record in texts} & {record.text for record in dev + test}
    with pytest.raises(fffner.ConfigError, match=r"unlabelled.test_notes is 'texts.txt'.*data.custom"):
        inputs(unlabelled={"test_notes": "texts.txt"})
