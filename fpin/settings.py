"""Every setting, under the flat keys that TOML files, `--set` and Flower's run config share."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from fpin.errors import FpinError, look_up, unknown
from fpin.money import LARGEST_BID, LARGEST_BUDGET, UNIT
from mechanism.pricing import PRICING_RULES

BUILT_IN_DATA = ("digits", "mnist", "fashion-mnist", "cifar10")
IMAGE_SIZE, ENCODER_IMAGE_SIZE = 32, 168  # docs/encoders.md has the measurements

Count = Annotated[int, Field(ge=1, le=10**7)]
Whole = Annotated[int, Field(ge=0, le=10**9)]
Positive = Annotated[float, Field(gt=0, le=1e12)]
Share = Annotated[float, Field(ge=0, le=1)]
Price = Annotated[float, Field(ge=1 / UNIT, le=LARGEST_BID)]
Cost = Annotated[float, Field(ge=0, le=LARGEST_BID)]
Noise = Literal["", "symmetric", "pair", "none", "label", "image", "hybrid"]

_PATHS = ("data_dir", "weights", "costs", "app_dir")
_DATA_SETS = ("dataset", "test_data", "outside_data")
_SIMULATED_TRUTH = (
    *("noise", "noise_mean", "noise_std", "noise_min", "noisy_share", "cost_min", "cost_max"),
    *("costs", "behaviour", "behaviour_share", "markup", "cleaning_cost", "true_label_column"),
)
_SINCE_0_1 = (
    *("encoder", "encoder_revision", "text_columns", "picture_column", "true_label_column"),
    *("number_columns", "category_columns", "bad_files"),
)
# Changing any other setting would make a resumed run contradict its own past.
CHANGEABLE = (
    *("rounds", "budget", "bid-deadline", "train-deadline", "min-nodes"),
    *("workers", "device", "data-dir", "app-dir", "encoder"),
)


class Settings(BaseModel):
    """The settings of one run; docs/settings.md explains each."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        ser_json_inf_nan="constants",
    )

    # The market
    policy: str = "fpin"
    pricing: str = ""
    clients: Count = 40
    winners: Count = 8
    rounds: Count = 30
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    budget: Annotated[float, Field(ge=0)] = math.inf
    min_bid: Price = 0.01
    max_bid: Price = 10.0
    theta: Price = 0.5
    trial_price: Cost = 0.0
    exploration: Annotated[float, Field(ge=0, le=1e12)] = 1.0

    # Data and model
    dataset: str = "digits"
    data_dir: str = ""
    test_data: str = ""
    validation_samples: Whole = 0
    classes: str = ""
    image_size: Annotated[int, Field(ge=4, le=1024)] = IMAGE_SIZE
    label_column: str = "label"
    client_column: str = ""
    ignore_columns: str = ""
    number_columns: str = ""
    category_columns: str = ""
    text_columns: str = ""
    picture_column: str = ""
    bad_files: Literal["stop", "skip"] = "stop"
    encoder: str = ""
    encoder_revision: str = ""
    task: str = ""
    model: str = ""
    weights: str = ""
    app_dir: str = ""

    # Training
    local_epochs: Count = 3
    batch_size: Annotated[int, Field(ge=2, le=10**7)] = 64
    learning_rate: Positive = 0.01
    lr_decay: Annotated[float, Field(gt=0, le=1)] = 0.97
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    fine_tune_epochs: Whole = 0
    precision: Literal["float32", "bfloat16"] = "float32"
    device: str = "auto"
    workers: Annotated[int, Field(ge=0, le=1024)] = 0
    evaluate_every: Count = 1

    # Nodes
    min_nodes: Count = 1
    quorum: Count = 1
    bid_deadline: Positive = 120.0
    train_deadline: Positive = 3600.0
    bid_every: Count = 1
    max_samples: Annotated[int, Field(ge=1, le=10**9)] = 10_000_000

    # Simulation
    samples_per_client: Whole = 0
    partition: Literal["iid", "dirichlet", "dirichlet-uneven", "natural"] = "iid"
    dirichlet_alpha: Positive = 0.5
    noise: Noise = ""
    noise_mean: Share = 0.3
    noise_std: Annotated[float, Field(ge=0, le=100)] = 0.45
    noise_min: Share = 0.0
    noisy_share: Share = 0.3
    true_label_column: str = ""
    outside_data: str = ""
    cost_min: Cost = 1.0
    cost_max: Cost = 5.0
    costs: str = ""
    behaviour: str = "honest"
    behaviour_share: Share = 0.1
    markup: Annotated[float, Field(gt=0, le=1000)] = 1.5
    cleaning_cost: Cost = 0.01

    @model_validator(mode="before")
    @classmethod
    def _choose_image_size(cls, values: Any) -> Any:
        """0 leaves it to us. Flower's run config must give every key a value."""
        if not isinstance(values, Mapping):
            return values
        key = "image_size" if "image_size" in values else "image-size"
        if str(values.get(key, 0)) != "0":
            return values
        return {**values, key: ENCODER_IMAGE_SIZE if values.get("encoder") else IMAGE_SIZE}

    @field_validator("*", mode="before")
    @classmethod
    def _not_a_switch(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("this is not a true-or-false setting")
        return value

    @field_validator(
        "policy", "pricing", "partition", "noise", "precision", "device", "bad_files", mode="before"
    )
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) and ":" not in value else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        pairs = [("quorum", "winners"), ("min_bid", "max_bid"), ("trial_price", "max_bid")]
        pairs += [("cost_min", "cost_max")]
        for low, high in pairs + [("winners", "clients")] * (not self.real_silos):
            if (small := getattr(self, low)) > (large := getattr(self, high)):
                raise FpinError(f"{low} ({small}) exceeds {high} ({large}).".replace("_", "-"))
        if LARGEST_BUDGET < self.budget < math.inf:
            raise FpinError(f"budget can be at most {LARGEST_BUDGET:g}, or inf for none.")
        if self.text_columns and not self.encoder:
            raise FpinError(
                "text-columns needs an encoder, such as sentence-transformers/all-MiniLM-L6-v2."
            )
        if self.text_columns and self.picture_column:
            raise FpinError("An encoder reads either text-columns or a picture-column, not both.")
        if self.pricing:
            look_up("pricing rule", self.pricing, PRICING_RULES)
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise unknown("device", self.device, ["auto", "cpu", "cuda", "cuda:1", "mps"])
        return self

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate what a user wrote, with errors in the user's words."""
        flat = {canonical(key): value for key, value in values.items()}
        keys = [str(field.alias) for field in cls.model_fields.values()]
        for key in flat:
            if key not in keys:
                raise unknown("setting", key, keys)
        try:
            return cls.model_validate(flat)
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ")
            raise FpinError(f"{first['loc'][0]} = {first['input']!r}: {problem}.") from None

    def changed(self, values: Mapping[str, Any]) -> Self:
        return self.parse({**self.model_dump(), **values})

    def decay(self, round: int) -> float:
        """The share of `learning-rate` that is left in `round`."""
        return self.lr_decay ** (round - 1)

    @property
    def real_silos(self) -> bool:
        """Whether the data says which client holds each sample."""
        return self.partition == "natural" or bool(self.client_column)

    def for_nodes(self) -> str:
        """As JSON. A node of fpin 0.1 refuses the newer keys, so those go only if they are set."""
        fields = type(self).model_fields
        unset = {name for name in _SINCE_0_1 if getattr(self, name) == fields[name].default}
        return self.model_dump_json(exclude=unset)

    def without_truth(self) -> Self:
        """What a policy may see: everything that describes the simulated clients is reset."""
        defaults = {name: type(self).model_fields[name].default for name in _SIMULATED_TRUTH}
        return self.model_copy(update=defaults)


def canonical(key: str) -> str:
    return key.strip().lower().replace("_", "-")


def names_in(listing: str) -> list[str]:
    """The items of a comma-separated setting; Flower's run config has no lists."""
    return [name.strip() for name in listing.split(",") if name.strip()]


def paths_in(values: Mapping[str, Any]) -> dict[str, Path]:
    """The settings among `values` that name a file or a folder."""
    return {
        key: Path(value).expanduser()
        for key, value in values.items()
        if isinstance(value, str) and value
        if (name := canonical(key).replace("-", "_")) in _PATHS
        or (name in _DATA_SETS and value.lower() not in BUILT_IN_DATA)
    }


def anchored(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """`values` with relative paths taken from `folder`, so that they mean the same anywhere."""
    paths = {key: str((folder / path).resolve()) for key, path in paths_in(values).items()}
    found = {canonical(key): value for key, value in {**values, **paths}.items()}
    if encoder := str(found.get("encoder", "")):  # a folder, or else a name on Hugging Face
        place = folder / Path(encoder).expanduser()
        if place.is_dir() or encoder.startswith((".", "~")):
            found["encoder"] = str(place.resolve())
    if any(":" in str(found.get(key, "")) for key in ("task", "policy")):
        found["app-dir"] = found.get("app-dir") or str(folder.resolve())
    return found
