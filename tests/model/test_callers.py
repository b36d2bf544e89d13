"""One model, many callers: threads, worker processes and forks."""

import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import pytest
from tiny import GLANCE, ROOT, toy_corpus

import fffner

STORED = ROOT / "tests" / "fixtures" / "methods-format-1"
NAMES = sorted(folder.name for folder in STORED.iterdir() if folder.is_dir())
TEXTS = [record.text + " today" * (index % 4) for index, record in enumerate(toy_corpus(12, seed=3))]

_WORKER = """
import pickle, sys
models, texts = pickle.load(sys.stdin.buffer)
pickle.dump([[model.predict(text, threshold=0) for text in texts] for model in models], sys.stdout.buffer)
"""

_FORK = """
import multiprocessing, sys
import fffner, torch

def ranges(model):
    return [[(e.start, e.end) for e in record.entities] for record in model.predict_many(texts)]

def check_in_child():
    assert ranges(model) == expected

assert torch.get_num_threads() == 2
texts = ["Tom lives in Los Angeles", "we met Ida today"] * 100
for folder in sys.argv[1:]:
    model = fffner.load(folder)
    expected = ranges(model)
    child = multiprocessing.get_context("fork").Process(target=check_in_child, daemon=True)
    child.start()
    child.join(20)
    assert child.exitcode == 0, f"{folder}: the child hangs or failed"
    assert torch.get_num_threads() == 2
"""

_SPACY = """
import multiprocessing, sys
import fffner.spacy_component, spacy

multiprocessing.set_start_method("fork")
texts = ["Tom lives in Los Angeles", "we met Ida today"] * 100
for folder in sys.argv[1:]:
    nlp = spacy.blank("en")
    nlp.add_pipe("fffner", config={"model": folder})
    expected = [[e.text for e in doc.ents] for doc in nlp.pipe(texts)]
    assert any(expected)
    assert [[e.text for e in doc.ents] for doc in nlp.pipe(texts, n_process=2, batch_size=100)] == expected
"""


def stored(name):
    if (STORED / name / "onnx").exists():
        pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    return STORED / name


def predictions(model, texts=TEXTS[:3]):
    return [model.predict(text, threshold=0) for text in texts]


def run_on_two_threads(script, *folders):
    """In a process group of its own, so that children that hang can be ended with it."""
    environment = os.environ | {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}
    process = subprocess.Popen([sys.executable, "-c", script, *folders], env=environment, start_new_session=True)
    try:
        assert process.wait(180) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize(
    ("name", "precision"), [("fff-together", "float32"), ("fff-int8", "float32"), ("tagger", "bfloat16")]
)
def test_threads_get_the_results_of_one_caller(name, precision, frequent_switches, monkeypatch):
    monkeypatch.setenv("FFFNER_PRECISION", precision)
    expected, model = predictions(fffner.load(stored(name)), TEXTS), fffner.load(stored(name))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda text: model.predict(text, threshold=0), TEXTS * 4)) == expected * 4


def test_threads_can_load_models_at_once(frequent_switches):
    folders = [stored("entlm"), stored("tagger")]
    expected = [predictions(fffner.load(folder)) for folder in folders]
    with ThreadPoolExecutor(4) as threads:
        assert list(map(predictions, threads.map(fffner.load, folders * 4))) == expected * 4


@pytest.mark.parametrize("name", NAMES)
def test_a_pickled_model_needs_no_folder(name, tmp_path):
    folder = shutil.copytree(stored(name), tmp_path / "model")
    model, expected = fffner.load(folder), predictions(fffner.load(folder), TEXTS[:1])
    shutil.rmtree(folder)
    assert predictions(pickle.loads(pickle.dumps(model)), TEXTS[:1]) == expected
    assert predictions(model, TEXTS[:1]) == expected
    assert predictions(pickle.loads(pickle.dumps(model)), TEXTS[:1]) == expected


@pytest.mark.parametrize("name", ["fff-together", "fff-int8"])
def test_an_unpickled_model_saves_the_same_weights_and_no_pickle(name, tmp_path):
    model = fffner.load(stored(name))
    expected = predictions(model)
    model.save(tmp_path / "original")
    pickle.loads(pickle.dumps(model)).save(tmp_path / "copy")
    assert predictions(fffner.load(tmp_path / "copy")) == expected
    files = [file.relative_to(tmp_path / "copy") for file in (tmp_path / "copy").rglob("*.*")]
    assert {file.suffix for file in files} <= {".json", ".md", ".onnx", ".parquet", ".safetensors"}
    for file in files:
        assert (tmp_path / "copy" / file).read_bytes() == (tmp_path / "original" / file).read_bytes(), file


def test_an_unpickled_export_never_saves_the_graphs_of_a_model_that_replaced_it(tmp_path):
    folder = shutil.copytree(stored("fff-int8"), tmp_path / "model")
    pickled = pickle.dumps(fffner.load(folder))
    fffner.load(stored("student-float32")).save(folder, overwrite=True)
    pickle.loads(pickled).save(tmp_path / "copy")
    expected, found = (
        fffner.load(path).predict("Tom lives in Los Angeles").entities
        for path in (STORED / "fff-int8", tmp_path / "copy")
    )
    assert [(e.text, e.label, e.score) for e in found] == [
        (e.text, e.label, pytest.approx(e.score, abs=0.05)) for e in expected
    ]


@pytest.mark.parametrize("family", ["roberta", "distilbert", "modernbert", "deberta-v2", "bart"])
def test_a_model_that_was_just_trained_can_be_pickled(family, backbone):
    model = fffner.train(toy_corpus(2), backbone=backbone(family), settings=GLANCE)
    assert predictions(pickle.loads(pickle.dumps(model))) == predictions(model)


@pytest.mark.slow
def test_a_fresh_process_predicts_with_every_pickled_model():
    models = [fffner.load(stored(name)) for name in NAMES]
    expected = [predictions(model) for model in models]
    output = subprocess.check_output([sys.executable, "-c", _WORKER], input=pickle.dumps((models, TEXTS[:3])))
    assert pickle.loads(output) == expected


@pytest.mark.slow
def test_a_process_pool_maps_predict():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for name in ("fff-together", "fff-int8", "structshot"):
            model = fffner.load(stored(name))
            expected = list(map(model.predict, TEXTS[:3]))
            assert list(pool.map(model.predict, TEXTS[:3], timeout=180)) == expected
            assert list(map(model.predict, TEXTS[:3])) == expected


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize("name", ["fff-together", "fff-int8"])
def test_a_model_that_has_predicted_works_after_a_fork(name):
    run_on_two_threads(_FORK, stored(name))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_spacy_runs_a_model_that_has_predicted_in_two_processes(toy_folder):
    pytest.importorskip("spacy", reason="needs the spacy extra")
    run_on_two_threads(_SPACY, toy_folder, stored("fff-int8"))
