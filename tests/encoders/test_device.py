import os
import subprocess
import sys

import pytest
import torch
from torch import nn

from fffner.encoders.device import keep_cast_weights
from fffner.encoders.loading import load_network

_PRINT_ENVIRONMENT = """
import os, sys
import fffner
assert not {"torch", "onnxruntime", "huggingface_hub"} & set(sys.modules)
print(os.environ["OMP_WAIT_POLICY"], os.environ["ORT_DISABLE_TELEMETRY"], os.environ["HF_HUB_DISABLE_TELEMETRY"])
"""


def run_python(script, **variables):
    unset = ("OMP_WAIT_POLICY", "ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "GOMP_SPINCOUNT")
    environment = {name: value for name, value in os.environ.items() if name not in unset} | variables
    return subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)


def test_threads_wait_passively_and_telemetry_is_off_before_their_libraries_load():
    assert run_python(_PRINT_ENVIRONMENT).stdout.split() == ["PASSIVE", "1", "1"]


def test_the_users_wait_policy_wins():
    assert run_python(_PRINT_ENVIRONMENT, OMP_WAIT_POLICY="ACTIVE").stdout.split() == ["ACTIVE", "1", "1"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads GNU OpenMP's report")
def test_torchs_openmp_does_not_spin():
    assert "GOMP_SPINCOUNT = '0'" in run_python("import fffner.encoders.device", OMP_DISPLAY_ENV="VERBOSE").stderr


def test_a_network_uses_no_kernels_from_the_hub(backbone):
    assert not load_network(backbone()).use_kernels


def test_weights_are_cast_once_and_names_hooks_and_results_stay():
    linear, values = nn.Linear(8, 4), torch.randn(3, 8)
    linear.register_forward_hook(lambda _, __, output: output + 1)
    network = nn.Sequential(linear).eval()
    names = list(network.state_dict())
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        expected = network(values)
    keep_cast_weights(network)
    assert (type(linear), list(network.state_dict()), network[0].training) == (nn.Linear, names, False)
    assert network[0].weight is linear.weight
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(network(values), expected)
        linear.weight.zero_()
        assert torch.equal(network(values), expected), "the weights were cast again"
