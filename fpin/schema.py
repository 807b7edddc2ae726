"""What a federation's data looks like, agreed once so that every node reads its own alike."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Self
from unicodedata import normalize

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from fpin.errors import FpinError

MOST_CLASSES = 10_000

Name = Annotated[str, Field(min_length=1, max_length=200)]
Moment = Annotated[float, Field(ge=-1e60, le=1e60)]


class Manifest(BaseModel):
    """What one holder of data has, in names and sums alone.

    `mean` and `variance` run along the last axis: per feature, or per colour channel.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    samples: Annotated[int, Field(ge=0, le=10**9)]
    held_out: Annotated[int, Field(ge=0, le=10**9)]
    own_split: bool
    shape: Annotated[tuple[Annotated[int, Field(ge=1, le=10**6)], ...], Field(max_length=4)]
    classes: Annotated[tuple[Name, ...], Field(max_length=MOST_CLASSES)]
    features: tuple[Name, ...]
    mean: tuple[Moment, ...]
    variance: tuple[Annotated[Moment, Field(ge=0)], ...]

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        width = self.shape[-1] if self.shape else -1
        if len(self.mean) != width or len(self.variance) != width:
            raise ValueError("one mean and one variance per feature")
        if len(self.features) not in (0, width):
            raise ValueError("one name per feature")
        return self

    def training_samples(self, hold_out: bool) -> int:
        """Data without a test split of its own gives up a part only if asked to."""
        return self.samples - self.held_out * (hold_out or self.own_split)


class Schema(BaseModel):
    """The class names, in index order, and one sample's `shape`: (features,) or (h, w, channels).

    Inputs are standardised with `mean` and `scale` along the last axis.
    """

    model_config = ConfigDict(frozen=True)

    classes: tuple[str, ...]
    shape: tuple[int, ...]
    features: tuple[str, ...]
    mean: tuple[float, ...]
    scale: tuple[float, ...]


def fold(name: str) -> str:
    """A name as people mean it: letter case, spacing and the encoding of accents aside."""
    return normalize("NFC", " ".join(name.split()).casefold())


def ordered_names(names: Iterable[str]) -> tuple[str, ...]:
    """Each name once, numbers by value and the rest by alphabet."""
    distinct = {fold(name): " ".join(name.split()) for name in sorted(set(names), reverse=True)}
    order = sorted(distinct, key=lambda key: (not key.isdecimal(), key.isdecimal() * len(key), key))
    return tuple(distinct[key] for key in order)


def agree(manifests: Sequence[Manifest], classes: Sequence[str] = ()) -> Schema:
    """The schema of the commonest layout: its holders' classes, and their pooled scaling."""

    def layout(manifest: Manifest) -> object:
        return manifest.shape, frozenset(map(fold, manifest.features))

    common = Counter(map(layout, manifests)).most_common(1)[0][0]
    alike = [manifest for manifest in manifests if layout(manifest) == common]
    names = tuple(classes) or ordered_names(name for each in alike for name in each.classes)
    if len(set(map(fold, names))) < len(names):
        raise FpinError(f"classes names a class twice: {', '.join(names)}.")
    if len(names) < 2:
        raise FpinError(f"A model needs two classes or more, but there is only {list(names)}.")
    features = alike[0].features
    orders = [feature_order(each.features, features) for each in alike]
    means = np.array([np.array(m.mean)[order] for m, order in zip(alike, orders, strict=True)])
    within = np.array([np.array(m.variance)[order] for m, order in zip(alike, orders, strict=True)])
    sizes = [max(each.samples, 1) for each in alike]
    mean = np.average(means, axis=0, weights=sizes)
    scale = np.sqrt(np.average(within + (means - mean) ** 2, axis=0, weights=sizes))
    scale[scale <= 1e-7 * np.abs(mean)] = 1  # a constant feature
    return Schema(
        classes=names,
        shape=alike[0].shape,
        features=features,
        mean=tuple(mean.tolist()),
        scale=tuple(scale.tolist()),
    )


def feature_order(held: Sequence[str], wanted: Sequence[str]) -> list[int] | slice:
    """Where each wanted feature stands among those held."""
    places = {fold(name): place for place, name in enumerate(held)}
    if not wanted or list(places) == [fold(name) for name in wanted]:
        return slice(None)
    if missing := [name for name in wanted if fold(name) not in places]:
        raise FpinError(f"The data lacks the column {missing[0]!r}, which the model uses.")
    return [places[fold(name)] for name in wanted]


def class_indices(held: Sequence[str], schema: Schema, source: str) -> list[int]:
    """The federation's index for each class held."""
    places = {fold(name): place for place, name in enumerate(schema.classes)}
    for name in held:
        if fold(name) not in places:
            known = ", ".join(schema.classes[:30])
            raise FpinError(f"{source} has the unknown class {name!r}. The classes are: {known}.")
    return [places[fold(name)] for name in held]
