"""The data sets known by name: a local copy in `data-dir` if there is one, else a download."""

import gzip
from pathlib import Path

import numpy as np

from fpin_core.base.errors import FpinError
from fpin_core.base.files import cache_dir
from fpin_core.config.groups import DataSettings
from fpin_core.data.data import Data
from fpin_core.data.readers.arrays import joined
from fpin_core.data.readers.images import read_image_folder

_TORCHVISION_NAMES = {"mnist": "MNIST", "fashion-mnist": "FashionMNIST", "cifar10": "CIFAR10"}
_IDX_FILES = [
    f"{part}-{content}-ubyte.gz"
    for part in ("train", "t10k")
    for content in ("images-idx3", "labels-idx1")
]


def read_built_in(name: str, settings: DataSettings) -> Data:
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return Data((digits.images[..., None] * 255 / 16).astype(np.uint8), digits.target)
    if not (folder := local_copy(name, settings)):
        return _through_torchvision(name, _root(settings))
    if name == "cifar10":
        return read_image_folder(folder, settings.image_size if settings.encoder else 32)
    return joined(*(_read_idx(folder / file) for file in _IDX_FILES))


def local_copy(name: str, settings: DataSettings) -> Path | None:
    """The folder of the user's own copy, which may change. Torchvision checks its own."""
    root = _root(settings)
    for folder in (root / name, root / f"{name}-jpeg", root) * (name in _TORCHVISION_NAMES):
        if name == "cifar10" and (folder / "train" / "airplane").is_dir():
            return folder
        if name != "cifar10" and all((folder / file).is_file() for file in _IDX_FILES):
            return folder
    return None


def _root(settings: DataSettings) -> Path:
    return Path(settings.data_dir) if settings.data_dir else cache_dir() / "downloads"


def _read_idx(path: Path) -> np.ndarray:
    try:
        content = gzip.decompress(path.read_bytes())
        shape = np.frombuffer(content, ">i4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (OSError, EOFError, ValueError, IndexError) as error:
        raise FpinError(f"{path} is not a readable IDX file: {error}.") from None


def _through_torchvision(name: str, root: Path) -> Data:
    from torchvision import datasets

    kind = getattr(datasets, _TORCHVISION_NAMES[name])
    try:
        parts = [kind(root, train=train, download=True) for train in (True, False)]
    except (OSError, RuntimeError) as error:
        reason = str(error).strip().splitlines()[-1]
        raise FpinError(
            f"{name} is not in {root} and could not be downloaded ({reason}). "
            "Set data-dir to a folder that holds it."
        ) from None
    return joined(*(np.asarray(array) for part in parts for array in (part.data, part.targets)))
