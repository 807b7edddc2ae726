"""Damaging a client's pictures, also where the model sees only an encoder's vectors of them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fpin.base.errors import FpinError
from fpin.config.groups import IMAGE_SIZE
from fpin.config.settings import Settings
from fpin.data.data import Held
from fpin.data.encoding.hub import pinned
from fpin.data.outside import are_pictures, outside_images
from fpin.data.schema import Schema
from fpin.data.sources import open_store
from fpin.data.store import Store
from mechanism.arrays import Indices


class Pictures:
    """Under an encoder, a picture is damaged at the poster's 32 pixels, and encoded anew."""

    def __init__(self, settings: Settings, schema: Schema, store: Store) -> None:
        self._settings, self._store = settings, store
        self.encoded = [column.kind for column in schema.used] == ["picture"]

    def check(self) -> None:
        if not (are_pictures(self._pixels) and min(self._pixels.shape[1:3]) >= 4):
            raise FpinError(
                f"noise = {self._settings.noise!r} needs images of 0 to 255, and no other column."
            )
        self.outside(1, np.random.default_rng(0))

    def outside(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return outside_images(self._settings, self._pixels.shape[1:], count, rng)

    def at(self, rows: Indices) -> np.ndarray:
        return np.asarray(self._pixels[rows])

    def vectors(self, groups: Sequence[np.ndarray]) -> list[np.ndarray]:
        """All are encoded in one go, as loading the encoder takes longer than a group does."""
        from fpin.data.encoding.vectors import vectors_of

        settings = self._settings if self._settings.encoder_revision else pinned(self._settings)
        found = vectors_of(Held("damaged pictures", "picture", np.concatenate(groups)), settings)[0]
        return np.split(found, np.cumsum([len(group) for group in groups])[:-1])

    @cached_property
    def _pixels(self) -> np.ndarray:
        """A picture for each row of the store."""
        if not self.encoded:
            return self._store.array("inputs")
        bare = {"encoder": "", "encoder-revision": "", "image-size": IMAGE_SIZE}
        settings = self._settings.changed(bare)
        return open_store(settings.dataset, settings, silos=settings.real_silos).array("inputs")
