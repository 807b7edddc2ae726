"""Image folders: one folder per class, with or without train and test folders above them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fpin.data.store import Data
from fpin.errors import FpinError

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation")


class Images:
    """Image files as a sequence of arrays, decoded only when asked for."""

    def __init__(self, files: Sequence[Path], shape: Sequence[int]) -> None:
        self.files, self.shape = files, shape

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> np.ndarray:
        return read_image(self.files[index], self.shape)


def read_image(path: Path, shape: Sequence[int]) -> np.ndarray:
    """The picture as a viewer shows it (upright, on white), stretched to `shape`."""
    height, width, channels = shape
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            image = image.convert("L" if channels == 1 else "RGB").resize((width, height))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise FpinError(f"{path} is not a readable image: {error}.") from None
    return np.asarray(image).reshape(shape)


def visible(folder: Path) -> list[Path]:
    """A folder's entries in order, without those that operating systems leave behind."""
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__")))


def image_files(folder: Path) -> list[Path]:
    files = []
    for entry in visible(folder):
        if entry.suffix.lower() in SUFFIXES:
            files.append(entry)
        elif entry.is_dir():
            files += image_files(entry)
    return files


def read_image_folder(folder: Path, size: int) -> Data:
    parts = {entry.name.lower(): entry for entry in visible(folder) if entry.is_dir()}
    train = next((parts[name] for name in TRAIN_NAMES if name in parts), None)
    test = next((parts[name] for name in TEST_NAMES if name in parts), None)
    if train is None or not (test or len(parts) == 1):  # "train" may be a class, next to "bus"
        train, test = folder, None
    found = [
        (file, entry.name, part is test)
        for part in filter(None, (train, test))
        for entry in visible(part)
        if entry.is_dir()
        for file in image_files(entry)
    ]
    if not found:
        raise FpinError(f"{folder} holds no images in class folders, such as cat/1.jpg.")
    files, labels, held_out = zip(*found, strict=True)
    trained = {label.casefold() for _, label, held in found if not held}
    if strangers := sorted({label for label in labels if label.casefold() not in trained}):
        raise FpinError(f"{test} has the unknown class {strangers[0]!r}, which {train} lacks.")
    ids = [file.relative_to(folder).as_posix() for file in files]
    return Data(Images(files, (size, size, 3)), labels, held_out if any(held_out) else None, ids)
