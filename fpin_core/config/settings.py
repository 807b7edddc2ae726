"""Every setting, under the flat keys that TOML files, `--set` and Flower's run config share."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError, field_validator, model_validator

from fpin_core.base.currency import Currency
from fpin_core.base.errors import FpinError, look_up, unknown
from fpin_core.base.money import LARGEST_BUDGET
from fpin_core.config.groups import (
    ENCODER_IMAGE_SIZE,
    IMAGE_SIZE,
    DataSettings,
    MarketSettings,
    PartitionSettings,
    TrainingSettings,
    TruthSettings,
)
from mechanism.pricing import PRICING_RULES

BUILT_IN_DATA = ("digits", "mnist", "fashion-mnist", "cifar10")
A_FOLDER = "folder:"  # before an encoder's name, if the operator has it in one

_PATHS = ("data_dir", "weights", "costs", "app_dir", "signing_key")
DATA_SETS = ("dataset", "test_data", "outside_data")
_SIMULATED_TRUTH = {*TruthSettings.model_fields, "true_label_column"} - {"seed", "device"}
_SINCE_0_1 = (
    *("encoder", "encoder_revision", "text_columns", "picture_column", "true_label_column"),
    *("number_columns", "category_columns", "bad_files", "alternatives"),
    *("patience", "deviators", "epsilon", "delta", "private_jobs", "encoder_precision"),
    "reference",
)
_SERVERS_OWN = {"currency", "signing_key"}
READING = (
    *("classes", "image_size", "label_column", "client_column", "ignore_columns", "bad_files"),
    *("number_columns", "category_columns", "text_columns", "picture_column"),
    *("encoder", "encoder_revision", "encoder_precision", "task"),
)
_TRAINING = (
    *("model", "local_epochs", "batch_size", "learning_rate", "lr_decay", "momentum", "precision"),
)
_FOR_OWN_CODE = ("seed", "rounds")  # a user's task or recipe may build on these
# Changing any other setting would make a resumed run contradict its own past.
CHANGEABLE = (
    *("rounds", "budget", "bid-deadline", "train-deadline", "min-nodes"),
    *("workers", "device", "data-dir", "app-dir", "encoder", "alternatives", "patience"),
    "signing-key",
)


class Settings(TruthSettings, PartitionSettings, TrainingSettings, DataSettings, MarketSettings):
    """The settings of one run; docs/settings.md explains each."""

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
        *("policy", "pricing", "partition", "noise", "precision", "device", "bad_files"),
        *("alternatives", "deviators", "encoder_precision", "reference"),
        mode="before",
    )
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) and ":" not in value else value

    @field_validator("currency")
    @classmethod
    def _known_currency(cls, value: str) -> str:
        return Currency.of(value).code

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
        try:
            return cls.model_validate(known_settings(values))
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ")
            raise FpinError(f"{first['loc'][0]} = {first['input']!r}: {problem}.") from None

    def changed(self, values: Mapping[str, Any]) -> Self:
        return self.parse({**self.model_dump(), **values})

    @property
    def real_silos(self) -> bool:
        """Whether the data says which client holds each sample."""
        return self.partition == "natural" or bool(self.client_column)

    def for_nodes(self) -> str:
        """As JSON, for simulated clients, which build their whole world from it."""
        return self.model_dump_json(exclude=self._unknown_to_0_1() | _SERVERS_OWN)

    def for_real_nodes(self) -> str:
        """As JSON: how to read data and to train. It has no money, and no path of the server's."""
        own_code = _FOR_OWN_CODE if self.task or ":" in self.policy else ()
        needed = {*READING, *_TRAINING, *own_code} - self._unknown_to_0_1()
        folder = Path(self.encoder)
        shown = {"encoder": f"{A_FOLDER}{folder.name}"} if folder.is_absolute() else {}
        return self.model_copy(update=shown).model_dump_json(include=needed)

    def _unknown_to_0_1(self) -> set[str]:
        """A node of fpin 0.1 refuses the newer keys, so those go only if they are set."""
        fields = type(self).model_fields
        return {name for name in _SINCE_0_1 if getattr(self, name) == fields[name].default}

    def without_truth(self) -> Self:
        """What a policy may see: everything that describes the simulated clients is reset."""
        defaults = {name: type(self).model_fields[name].default for name in _SIMULATED_TRUTH}
        return self.model_copy(update=defaults)


def forbidden_changes(before: Settings, after: Settings) -> Iterator[tuple[str, Any, Any]]:
    """The key, the old value and the new, for each difference that would alter a run's past."""
    old = before.model_dump()
    for key, value in after.model_dump().items():
        if key not in CHANGEABLE and value != old[key]:
            yield key, old[key], value


def is_withheld(key: str) -> bool:
    """Whether it is a setting that `for_real_nodes` never sends."""
    name = canonical(key).replace("-", "_")
    return name in Settings.model_fields and name not in (*READING, *_TRAINING, *_FOR_OWN_CODE)


def canonical(key: str) -> str:
    return key.strip().lower().replace("_", "-")


def known_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Under their own keys. Any other key is refused."""
    flat = {canonical(key): value for key, value in values.items()}
    keys = [canonical(name) for name in Settings.model_fields]
    for key in flat:
        if key not in keys:
            raise unknown("setting", key, keys)
    return flat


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
        or (name in DATA_SETS and value.lower() not in BUILT_IN_DATA)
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
