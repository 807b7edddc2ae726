"""The choice of a device, on made-up machines. test_cuda.py needs a real GPU."""

from pathlib import Path

import pytest
import torch

from fpin.engines.flower import Link
from fpin.engines.link import submit
from fpin_core.base import machine
from fpin_core.base.errors import FpinError
from fpin_core.learning.learner import Learner
from fpin_core.learning.model_file import read_model

from support import flags, practised, same, small


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: f"card {device.index}")
    monkeypatch.setattr(machine, "_make_cuda_repeat", lambda: None)


def test_a_run_says_where_it_computes(fpin):
    assert "Computing on the CPU." in fpin("run", "--out", "run", *flags(rounds=1, device="cpu"))


def test_a_gpu_is_named(two_gpus):
    assert machine.device_in_use("auto") == "Computing on cuda:0, card 0."
    assert machine.device_in_use("cuda:1") == "Computing on cuda:1, card 1."


def test_an_old_driver_is_named_and_never_silently_means_the_cpu(monkeypatch):
    def init():
        raise RuntimeError("The NVIDIA driver on your\n system is too old")

    monkeypatch.setattr(machine, "NVIDIA_DRIVER", Path())
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", init)
    assert machine.device_in_use("auto").endswith("driver on your system is too old")
    assert machine.device_in_use("cpu") == "Computing on the CPU."
    with pytest.raises(FpinError, match="too old"):
        machine.choose_device("cuda")


@pytest.mark.parametrize(
    ("settings", "share"), [({}, 1.0), ({"workers": 4}, 0.25), ({"device": "cpu"}, 0.0)]
)
def test_ray_is_asked_for_a_gpu_if_the_run_will_use_one(two_gpus, monkeypatch, settings, share):
    monkeypatch.setattr(Link, "ask", lambda *_, options: {"run-id": options[-1]})
    asked = submit(small(**settings), Path("run"), Link.of("local"), resume=False)
    assert asked.endswith(f"client-resources-num-gpus={share}")


def test_weights_in_bfloat16_start_a_run_and_other_odd_types_are_refused():
    state = (learner := practised()[0]).model.state_dict()
    halved = {n: v.bfloat16() if v.is_floating_point() else v for n, v in state.items()}
    torch.save(halved, file := Path("half.pt").absolute())
    start = Learner(small(weights=str(file)), learner.schema).starting_weights()
    assert same(start, {name: value.float().numpy() for name, value in halved.items()})
    torch.save({"0.weight": torch.ones(2).to(torch.float8_e4m3fn)}, file)
    with pytest.raises(FpinError, match="Save it in float32"):
        read_model(file)
