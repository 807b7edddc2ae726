"""Damaging a client's pictures, also where the model sees only an encoder's vectors of them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fpin_core.base.errors import FpinError
from fpin_core.config.groups import IMAGE_SIZE
from fpin_core.config.settings import Settings
from fpin_core.data.data import StoredColumn
from fpin_core.data.outside import are_pictures, outside_images
from fpin_core.data.schema import Schema
from fpin_core.data.sources import open_store, pinned
from fpin_core.data.store import Store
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
        from fpin_core.data.encoding.vectors import loader, vectors_of

        settings = self._settings if self._settings.encoder_revision else pinned(self._settings)
        found = vectors_of(
            StoredColumn("damaged pictures", "picture", np.concatenate(groups)),
            settings,
            loader(settings, "picture"),
        )[0]
        return np.split(found, np.cumsum([len(group) for group in groups])[:-1])

    @cached_property
    def _pixels(self) -> np.ndarray:
        """A picture for each row of the store."""
        if not self.encoded:
            return self._store.array("inputs")
        bare = {"encoder": "", "encoder-revision": "", "image-size": IMAGE_SIZE}
        settings = self._settings.changed(bare)
        return open_store(settings.dataset, settings, silos=settings.real_silos).array("inputs")
