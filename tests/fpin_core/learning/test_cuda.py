import subprocess

import pytest
import torch

from client_app.simulation.world import World
from fpin_core.learning.learner import Learner

from support import books, flags, run, small

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_run_on_the_gpu_learns_and_repeats(precision):
    settings = {"device": "cuda", "precision": precision, "policy": "fpin-plus", "rounds": 12}
    assert run("first", **settings).accuracy > 0.6
    run("second", **settings)
    assert books("first") == books("second")


def test_more_steps_bring_no_more_waits_for_the_host():
    def waits(batch_size):
        settings = small(device="cuda", batch_size=batch_size, samples_per_client=160)
        world = World(settings)
        learner, samples = Learner(settings, world.schema), world.shard(0).samples
        learner.fit(samples, samples.labels, 1, 0)
        torch.cuda.set_sync_debug_mode("warn")
        with pytest.warns(UserWarning, match="synchroniz") as caught:
            learner.fit(samples, samples.labels, 1, 0)
        torch.cuda.set_sync_debug_mode("default")
        return len(caught)

    assert waits(4) <= waits(160)


def test_float32_on_the_gpu_is_as_exact_as_on_the_cpu():
    world = World(small(samples_per_client=160))
    learners = [Learner(small(device=device), world.schema) for device in ("cpu", "cuda")]
    on_cpu, on_gpu = (each.logits(world.shard(0).samples) for each in learners)
    assert abs(on_cpu - on_gpu).max() < 1e-5 * abs(on_cpu).max()  # TF32 would be off by 1e-3


@pytest.mark.parametrize(
    "more", [{"workers": 2}, {"model": "linear", "epsilon": 8}, {"model": "resnet18", "rounds": 2}]
)
def test_workers_private_clients_and_larger_models_repeat_too(more):
    for out in ("first", "second"):
        run(out, device="cuda", policy="fpin-appraised", **more)
    assert books("first") == books("second")


def test_the_last_gpu_can_be_named_under_flower():
    device = f"cuda:{torch.cuda.device_count() - 1}"
    from benchmarks.measure import simulation_link

    with simulation_link() as (environment, _):
        command = ["fpin", "run", "--link", "local", "--out", "flower", *flags(device=device)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"Computing on {device}" in done.stdout
