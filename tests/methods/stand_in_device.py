"""A torch device that computes on the CPU, and refuses what a GPU refuses: mixed devices, `.numpy()` and float64.

As MPS does, it also fails if two threads use it at once.

A process cannot remove a device again, so tests run this file: `stand_in_device.py CASES.json RESULTS.json`.
It trains, saves, loads and predicts with each case on the stand-in, and predicts with the same model on the CPU.
"""

import json
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from fffner.encoders.device import Device
from fffner.formats import read_annotations
from fffner.model.model import load_model, save_model, score_records
from fffner.training.fitting import Fitting, make_context

NAME = "standin"
aten = torch.ops.aten
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_IN_USE = threading.RLock()


class OnDevice(torch.Tensor):
    """A tensor that reports the stand-in as its device, and keeps its values in the CPU tensor `values_on_cpu`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, tensor):
        if tensor.dtype == torch.float64:
            raise TypeError("The stand-in device has no float64.")
        with torch.inference_mode(tensor.is_inference()):
            wrapper = torch.Tensor._make_wrapper_subclass(
                cls, tensor.shape, tensor.stride(), tensor.storage_offset(), dtype=tensor.dtype, device=f"{NAME}:0"
            )
        wrapper.values_on_cpu = tensor
        return wrapper

    def numpy(self, **_):
        raise TypeError("A tensor on the stand-in device cannot become a numpy array.")

    def tolist(self):
        return self.values_on_cpu.tolist()

    def __repr__(self):
        return f"OnDevice({self.values_on_cpu})"

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return run_operation(operation, args, kwargs or {})


class CreateOnDevice(TorchDispatchMode):
    """Catches the operations that name the stand-in, but have no argument on it yet."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return run_operation(operation, args, kwargs or {})


def run_operation(operation, args, kwargs):
    leaves = tree_leaves((args, kwargs))
    inputs = {id(leaf.values_on_cpu): leaf for leaf in leaves if isinstance(leaf, OnDevice)}
    target = next((leaf.type for leaf in leaves if isinstance(leaf, torch.device)), None)
    if not inputs and target != NAME:
        return operation(*args, **kwargs)
    on_cpu = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor) and not isinstance(leaf, OnDevice)]
    if inputs:
        check_mixing(operation, args, on_cpu)

    def unwrap(leaf):
        if isinstance(leaf, torch.device) and leaf.type == NAME:
            return torch.device("cpu")
        return leaf.values_on_cpu if isinstance(leaf, OnDevice) else leaf

    def wrap(leaf):
        if not isinstance(leaf, torch.Tensor):
            return leaf
        return inputs[id(leaf)] if id(leaf) in inputs else OnDevice(leaf)

    if not _IN_USE.acquire(blocking=False):
        raise RuntimeError("Two threads use the stand-in device at once.")
    try:
        if threading.current_thread() is not threading.main_thread():
            time.sleep(1e-4)  # lets another thread run
        result = operation(*tree_map(unwrap, args), **tree_map(unwrap, kwargs))
    finally:
        _IN_USE.release()
    if operation.overloadpacket is aten.copy_:
        return args[0]
    return result if target == "cpu" else tree_map(wrap, result)


def check_mixing(operation, args, on_cpu):
    """As on a GPU, a CPU tensor may take part only as a scalar, as an index, or in a copy."""
    if operation.overloadpacket is aten.copy_:
        if any(tensor.dtype == torch.float64 for tensor in on_cpu):
            raise TypeError("The stand-in device has no float64.")
        return
    indices = args[1] if operation.overloadpacket in _INDEXING and isinstance(args[0], OnDevice) else ()
    if any(tensor.dim() and not any(tensor is index for index in indices) for tensor in on_cpu):
        raise RuntimeError(f"{operation} got tensors on two devices, {NAME} and cpu.")


def refusals(place):
    """The errors that the stand-in raises for each mistake."""
    tensor = torch.ones(2, device=place)
    for mistake in (lambda: tensor + torch.ones(2), tensor.numpy, tensor.double):
        try:
            mistake()
        except (RuntimeError, TypeError) as error:
            yield str(error)


def share_among_threads(device, folder, records):
    """Two threads predict with one model, while a third loads another and predicts with that."""
    shared = load_model(folder, device)

    def predict(model):
        with CreateOnDevice():
            return list((model or load_model(folder, device)).predict_many(records, threshold=0))

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(predict, [shared, shared, None])) == [predict(shared)] * 3


def train_and_predict(device, folder, method, backbone, settings, data, threads):
    records = read_annotations(data)
    context = make_context(method, backbone, settings, {"PER": "person", "LOC": "location"})
    trained = Fitting(replace(context, device=device), records).run(folder / "checkpoints")
    assert all(isinstance(tensor, OnDevice) for tensor in trained.scorer.network.state_dict().values())
    trained.scorer.network.cpu()
    save_model(trained, folder / "model")
    if threads:
        share_among_threads(device, folder / "model", records)
    return {
        name: [
            [(entity.start, entity.end, entity.label, entity.score) for entity in record.entities]
            for record in score_records(load_model(folder / "model", where).scorer, records[:2])
        ]
        for name, where in [("stand-in", device), ("cpu", context.device)]
    }


def main(cases, output):
    _setup_privateuseone_for_python_backend(NAME)
    getattr(torch, NAME).get_amp_supported_dtype = lambda: [torch.bfloat16]
    # `torch.tensor` must copy to the device where the mode sees it, and `Module.to` must keep tied weights tied.
    torch._C._set_only_lift_cpu_tensors(True)
    torch.__future__.set_swap_module_params_on_conversion(True)
    device = Device(torch.device(NAME, 0), torch.float32)
    with CreateOnDevice():
        results = {"refusals": list(refusals(device.place))}
        for name, case in json.loads(cases.read_text()).items():
            try:
                with TemporaryDirectory() as folder:
                    results[name] = train_and_predict(device, Path(folder), **case)
            except Exception:
                results[name] = {"error": traceback.format_exc()}
    output.write_text(json.dumps(results))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
