"""The shapes that a GPU gets, and what happens when memory runs out. Torch's meta device stands in for a GPU."""

import numpy as np
import pytest
import torch
from tiny import ROOT, PaddedAsOnGpu, encoder_of, toy_corpus

import fffner
from fffner.encoders.device import is_out_of_memory, run_halving
from fffner.encoders.loading import load_network
from fffner.encoders.pieces import GPU_MASK_ENTRIES, GPU_PIECES, Row
from fffner.encoders.torch_encoder import TorchEncoder

STORED = ROOT / "tests" / "fixtures" / "methods-format-1"
OUT_OF_MEMORY = [
    torch.OutOfMemoryError(),
    MemoryError(),
    RuntimeError("CUDA error: out of memory"),
    RuntimeError("MPS backend out of memory (MPS allocated: 17.5 GB, other allocations: 1 GB, max allowed: 18 GB)"),
    RuntimeError("Invalid buffer size: 14.40 GB"),
    RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9663676416 bytes."),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"),
    Exception("[ONNXRuntimeError] : 1 : FAIL : Failed to allocate memory for requested buffer of size 4294967296"),
]


def row(length, *, masked=False):
    ids = [5 + index % 100 for index in range(length)]
    return Row(ids, [0, length - 1], None, np.tri(length, dtype=bool) if masked else None)


def shapes_on_a_gpu(folder, calls):
    """The [rows, length] of every input that the network gets."""
    encoder, shapes = encoder_of(folder).to("meta").eval(), []
    encoder.network.register_forward_pre_hook(
        lambda _, __, inputs: shapes.append(tuple(inputs["input_ids"].shape)), with_kwargs=True
    )
    with torch.no_grad():
        for rows in calls:
            assert len(encoder(rows)) == 2 * len(rows)
    return shapes


@pytest.mark.parametrize(
    "lengths", [[35] * 600 + [796], [1200] * 30, [3] * 5000], ids=["one long among short", "all long", "all short"]
)
def test_a_gpus_batches_stay_within_budget_once_padded(lengths, backbone):
    shapes = shapes_on_a_gpu(backbone(), [[row(length, masked=True) for length in lengths]])
    assert max(count * length for count, length in shapes) <= GPU_PIECES
    assert max(count * length**2 for count, length in shapes) <= GPU_MASK_ENTRIES
    assert len(shapes) <= 5


def test_a_gpu_sees_few_different_shapes(backbone):
    random = np.random.default_rng(0)
    calls = [[row(random.integers(33, 97))] * random.integers(17, 33) for _ in range(25)]
    assert set(shapes_on_a_gpu(backbone(), calls)) <= {(count, length) for count in (24, 32) for length in (48, 64, 96)}


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "modernbert", "deberta-v2", "bart"])
def test_a_gpus_padding_changes_no_vector(family, backbone):
    encoder = encoder_of(backbone(family))
    rows = [row(length, masked=encoder.takes_masks and length > 20) for length in (5, 70, 3, 17, 33)]
    with torch.no_grad():
        assert torch.allclose(PaddedAsOnGpu(encoder.network, encoder.pieces).eval()(rows), encoder(rows), atol=1e-4)


def test_a_gpus_padding_stays_within_the_backbones_positions(backbone):
    network = load_network(backbone("deberta-v2"))
    network.config.max_position_embeddings = 70
    network = type(network)(network.config)
    with torch.no_grad():
        padded, plain = (kind(network, None).eval()([row(66)]) for kind in (PaddedAsOnGpu, TorchEncoder))
    assert torch.allclose(padded, plain, atol=1e-4)


def test_a_real_failure_to_allocate_is_recognised_and_other_errors_are_not():
    with pytest.raises(RuntimeError) as caught:
        torch.empty(2**60, dtype=torch.uint8)
    assert is_out_of_memory(caught.value)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        run_halving(lambda _: torch.ones(2, 3) @ torch.ones(2, 3), [1, 2], torch.device("cpu"))


def limit_memory(module, size, limit, error):
    def check(_, arguments, options):
        if size(arguments, options) > limit:
            raise error

    module.register_forward_pre_hook(check, with_kwargs=True)


def pieces_in(_, options):
    return options["input_ids"].numel()


@pytest.mark.parametrize("error", OUT_OF_MEMORY, ids=lambda error: str(error)[:24] or type(error).__name__)
def test_prediction_recovers_from_each_kind_of_error(error):
    model, texts = fffner.load(STORED / "tagger"), [record.text for record in toy_corpus()]
    expected = list(model.predict_many(texts))
    limit_memory(model.scorer.network.encoder.network, pieces_in, 64, error)
    assert list(model.predict_many(texts)) == expected


def test_prediction_recovers_when_memory_runs_out_in_a_head():
    model, texts = fffner.load(STORED / "tagger"), [record.text for record in toy_corpus()]
    expected = list(model.predict_many(texts))
    limit_memory(model.scorer.network.classifier, lambda arguments, _: len(arguments[0]), 20, torch.OutOfMemoryError())
    assert list(model.predict_many(texts)) == expected


def test_a_sentence_that_does_not_fit_is_a_clear_error():
    model = fffner.load(STORED / "tagger")
    limit_memory(model.scorer.network.encoder.network, pieces_in, 32, torch.OutOfMemoryError())
    with pytest.raises(fffner.ModelError, match="'cpu' ran out of memory on a single sentence"):
        model.predict("Tom and " * 20)
    assert model.predict("Tom lives in Los Angeles").entities


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_a_gpus_cache_is_emptied_before_the_next_attempt(kind, monkeypatch):
    events = []
    monkeypatch.setattr(getattr(torch, kind), "empty_cache", lambda: events.append("emptied"))

    def work(items):
        events.append(items)
        if len(items) > 1:
            raise torch.OutOfMemoryError
        return items[0]

    assert run_halving(work, "ab", torch.device(kind)) == ["a", "b"]
    assert events == ["ab", "emptied", "a", "b"]
