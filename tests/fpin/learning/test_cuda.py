import pytest
import torch

from fpin.learning.learner import Learner
from fpin_lab.simulation.world import World

from support import books, run, small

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
