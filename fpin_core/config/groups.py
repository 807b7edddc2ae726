"""The settings in groups. A function names the group that it needs, and mypy holds it to that."""

import math
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from fpin_core.base.money import LARGEST_BID, UNIT

IMAGE_SIZE = 32

Count = Annotated[int, Field(ge=1, le=10**7)]
CountOrOpen = Annotated[int, Field(ge=0, le=10**7)]  # 0 leaves it to the run
Whole = Annotated[int, Field(ge=0, le=10**9)]
Positive = Annotated[float, Field(gt=0, le=1e12)]
Proportion = Annotated[float, Field(ge=0, le=1)]
Price = Annotated[float, Field(ge=1 / UNIT, le=LARGEST_BID)]
Cost = Annotated[float, Field(ge=0, le=LARGEST_BID)]
Delta = Annotated[float, Field(ge=1e-10, le=1e-2)]
PrivateJobs = Annotated[int, Field(ge=1, le=1000)]

DELTA, PRIVATE_JOBS = 1e-5, 10
LEAST_EPSILON, MOST_EPSILON = 0.1, 50  # beyond these, the accountant is slow or too coarse


def _usable_epsilon(value: float) -> float:
    if not (LEAST_EPSILON <= value <= MOST_EPSILON or value == math.inf):
        raise ValueError(f"it must be from {LEAST_EPSILON} to {MOST_EPSILON}, or inf for no bound")
    return value


Epsilon = Annotated[float, AfterValidator(_usable_epsilon)]


class _Group(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        ser_json_inf_nan="constants",
        defer_build=True,
    )

    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    device: str = "auto"


class MarketSettings(_Group):
    policy: str = "fpin-appraised"
    pricing: str = ""
    winners: CountOrOpen = 0
    rounds: Count = 30
    budget: Annotated[float, Field(ge=0)] = math.inf
    price: Cost = 0.0
    min_bid: Price = 0.01
    max_bid: Price = 10.0
    theta: Price = 0.5
    trial_price: Cost = 0.0
    exploration: Annotated[float, Field(ge=0, le=1e12)] = 1.0
    patience: Whole = 5
    min_nodes: Count = 1
    quorum: Count = 1
    bid_deadline: Positive = 120.0
    train_deadline: Positive = 3600.0
    bid_every: Count = 1
    max_samples: Annotated[int, Field(ge=1, le=10**9)] = 10_000_000
    currency: str = ""
    payer: str = ""
    signing_key: str = ""


class DataSettings(_Group):
    dataset: str = "digits"
    data_dir: str = ""
    test_data: str = ""
    validation_samples: Whole = 0
    objective: Literal["", "classes", "amounts"] = ""
    classes: str = ""
    image_size: Annotated[int, Field(ge=0, le=1024)] = IMAGE_SIZE
    label_column: str = "label"
    true_label_column: str = ""
    client_column: str = ""
    group_column: str = ""
    time_column: str = ""
    feature_columns: str = ""
    trust_columns: str = ""
    ignore_columns: str = ""
    number_columns: str = ""
    category_columns: str = ""
    text_columns: str = ""
    picture_column: str = ""
    bad_files: Literal["stop", "skip"] = "stop"
    encoder: str = ""
    encoder_revision: str = ""
    encoder_digest: str = ""
    encoder_prompt: str = ""
    encoder_precision: Literal["auto", "float32", "bfloat16"] = "auto"
    outside_data: str = ""
    reading: str = ""
    data_version: Annotated[int, Field(ge=1, le=2)] = 2


class TrainingSettings(_Group):
    task: str = ""
    model: str = ""
    weights: str = ""
    after: str = ""
    app_dir: str = ""
    local_epochs: Count = 3
    batch_size: Annotated[int, Field(ge=2, le=10**7)] = 64
    learning_rate: Positive = 0.01
    lr_decay: Annotated[float, Field(gt=0, le=1)] = 0.97
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    fine_tune_epochs: Whole = 0
    precision: Literal["float32", "bfloat16"] = "float32"
    workers: Annotated[int, Field(ge=0, le=1024)] = 0
    evaluate_every: Count = 1
    alternatives: Literal["quick", "all", "none"] = "quick"
    epsilon: Epsilon = math.inf
    delta: Delta = DELTA
    private_jobs: PrivateJobs = PRIVATE_JOBS

    def decay(self, round: int) -> float:
        """The share of `learning-rate` that is left in `round`."""
        return self.lr_decay ** (round - 1)


class PartitionSettings(_Group):
    """How a simulation deals its samples out."""

    clients: CountOrOpen = 0
    samples_per_client: Whole = 0
    partition: Literal["iid", "dirichlet", "dirichlet-uneven", "natural"] = "iid"
    dirichlet_alpha: Positive = 0.5


class TruthSettings(_Group):
    """What the simulated clients are like. No policy sees these."""

    noise: Literal["", "symmetric", "pair", "none", "given", "label", "image", "hybrid"] = ""
    noise_mean: Proportion = 0.3
    noise_std: Annotated[float, Field(ge=0, le=100)] = 0.45
    noise_min: Proportion = 0.0
    noisy_share: Proportion = 0.3
    reference: Literal["", "cleanest", "noise-free"] = ""
    cost_min: Cost = 1.0
    cost_max: Cost = 5.0
    costs: str = ""
    behaviour: str = "honest"
    behaviour_share: Proportion = 0.1
    deviators: Literal["random", "spread"] = "random"
    markup: Annotated[float, Field(gt=0, le=1000)] = 1.5
    cleaning_cost: Cost = 0.01
