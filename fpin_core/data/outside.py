"""Pictures from beyond the task's classes: the `outside-data` setting."""

import numpy as np

from fpin_core.base.errors import FpinError
from fpin_core.config.settings import Settings
from fpin_core.data.sources import open_store
from fpin_core.data.store import Store


def outside_images(
    settings: Settings, shape: tuple[int, ...], count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` of them at random, in `shape`. With no `outside-data`, they are random blotches."""
    height, width, channels = shape
    if settings.outside_data:
        pool = outside_store(settings).array("inputs")
        images = pool[rng.integers(0, len(pool), count)]
    else:
        images = rng.integers(0, 256, (count, 4, 4, channels), dtype=np.uint8)
    rows = np.arange(height) * images.shape[1] // height
    columns = np.arange(width) * images.shape[2] // width
    return np.asarray(images[:, rows][:, :, columns][..., np.arange(channels) % images.shape[3]])


def outside_store(settings: Settings) -> Store:
    """The user's task is for the user's data, so these are read without it or an encoder."""
    store = open_store(
        settings.outside_data, settings.changed({"task": "", "encoder": "", "encoder-revision": ""})
    )
    if not are_pictures(store.array("inputs")):
        raise FpinError(f"outside-data must hold images, which {settings.outside_data} does not.")
    return store


def are_pictures(inputs: np.ndarray) -> bool:
    return inputs.ndim == 4 and inputs.dtype == np.uint8
