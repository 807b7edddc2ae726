from threadpoolctl import threadpool_limits

from strategies.policies.baselines.fedtrans_discriminator import Discriminator
from strategies.policies.baselines.fedtrans_inference import infer_clean

from support import weak_votes


@threadpool_limits.wrap(1)
def test_fedtrans_inverts_on_no_planted_seed_even_if_the_models_tell_nothing():
    inverted = []
    for seed in range(50):
        votes, clean, rng = weak_votes(seed)
        kept = infer_clean(votes, Discriminator(rng.normal(0, 1, (22, 3000)), {}, rng)) >= 0.5
        inverted += [seed] * bool(kept[~clean].mean() >= kept[clean].mean())
    assert inverted == []
