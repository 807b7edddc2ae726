"""Pictures, and folders of them: one per class, with or without train and test folders above."""

import struct
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fpin_core.base.errors import FpinError, listed
from fpin_core.base.files import visible
from fpin_core.data.data import Data
from fpin_core.data.findings import Finding, problem
from fpin_core.data.readers.formats import PICTURES, TEST_NAMES, TRAIN_NAMES, split_of
from fpin_core.data.schema import LARGEST_VALUE
from fpin_core.data.spelling import class_key

_PILLOWS_ERRORS = (OSError, ValueError, SyntaxError, TypeError, struct.error)
_LITTER = {"thumbs.db", "desktop.ini"}


class BadFile(FpinError):
    """One sample cannot be read, and the others may be."""

    def __init__(self, path: Path, reason: object) -> None:
        super().__init__(f"{path} is not a readable image: {reason}.")


class Images:
    """Image files as a sequence of arrays, decoded only when asked for."""

    def __init__(self, files: Sequence[Path], shape: Sequence[int]) -> None:
        self.files, self.shape = files, shape

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> np.ndarray:
        return read_image(self.files[index], self.shape)


def read_image(path: Path, shape: Sequence[int] = ()) -> np.ndarray:
    """The picture as a viewer shows it (upright, on white), stretched to any `shape`.

    White is 255. A picture of more than 8 bits comes as floats, so that it loses none.
    """
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            height, width, channels = shape = shape or (image.height, image.width, 3)
            if image.mode[0] in "IF":
                grey = np.asarray(image, np.float32) * (255 if image.mode == "F" else 1 / 257)
                if not np.abs(grey).max() < LARGEST_VALUE:
                    raise ValueError("it holds NaN or infinity")
                grey = np.asarray(Image.fromarray(grey).resize((width, height)))
                return np.repeat(grey[..., None], channels, axis=2)
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            image = image.convert("L" if channels == 1 else "RGB").resize((width, height))
    except (*_PILLOWS_ERRORS, Image.DecompressionBombError) as error:
        raise BadFile(path, getattr(error, "strerror", None) or error) from None
    return np.asarray(image).reshape(shape)


def in_8_bits(picture: np.ndarray) -> Image.Image:
    """A deeper picture is stretched from its darkest value to its brightest, as viewers do."""
    if picture.dtype != np.uint8:
        low, span = picture.min(), np.ptp(picture) or 1
        picture = np.rint((picture - low) / span * 255).astype(np.uint8)
    return Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)


def files_under(folder: Path) -> list[Path]:
    return [
        file
        for entry in visible(folder)
        for file in (files_under(entry) if not is_picture(entry) and entry.is_dir() else [entry])
    ]


def is_picture(file: Path) -> bool:
    return file.suffix.lower() in PICTURES


def read_image_folder(folder: Path, size: int) -> Data:
    train, test = _splits(folder)
    found, skipped = [], []
    for part in filter(None, (train, test)):
        for entry in visible(part):
            for file in files_under(entry) if entry.is_dir() else [entry]:
                if is_picture(file) and file != entry:
                    found.append((file, entry.name, part is test))
                elif file.name.lower() not in _LITTER:
                    skipped.append(file)
    if not found:
        raise FpinError(
            f"{folder} holds no images in class folders, such as cat/1.jpg, nor a table."
        )
    files, labels, held_out = zip(*found, strict=True)
    parts = [part for part in (train, test) if part]
    skipped += [each for each in visible(folder) if not any(_within(p, each) for p in parts)]
    findings = [*_skipped(folder, skipped), *_nested_classes(train)]
    trained = {class_key(label) for label in {label for _, label, held in found if not held}}
    if strangers := sorted(label for label in set(labels) if class_key(label) not in trained):
        names = listed([repr(name) for name in strangers])
        findings.append(problem(f"{test} has the unknown class {names}, which {train} lacks."))
    ids = [file.relative_to(folder).as_posix() for file in files]
    pictures = Images(files, (size, size, 3))
    return Data(pictures, labels, held_out if any(held_out) else None, ids, findings=findings)


def _within(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _folders(folder: Path) -> list[Path]:
    return [entry for entry in visible(folder) if entry.is_dir()]


def _splits(folder: Path) -> tuple[Path, Path | None]:
    """A split holds class folders. "train" may also be a class, next to "bus"."""
    parts = _folders(folder)
    train, test = split_of(parts, TRAIN_NAMES), split_of(parts, TEST_NAMES)
    if train is None or not _folders(train) or not (test or len(parts) == 1):
        return folder, None
    return _unwrapped(train), test and _unwrapped(test)


def _unwrapped(folder: Path) -> Path:
    """Unpacking an archive often gives seg_train/seg_train."""
    return folder / folder.name if _folders(folder) == [folder / folder.name] else folder


def _skipped(folder: Path, skipped: Sequence[Path]) -> list[Finding]:
    names = [file.relative_to(folder).as_posix() for file in skipped]
    text = f"{folder}: skipped, as they are not pictures in class folders: {listed(names)}."
    return [Finding(text)] * bool(names)


def _nested_classes(folder: Path) -> list[Finding]:
    """If every class holds the same folders, those may be the real classes."""
    classes = _folders(folder)
    inner = Counter(each.name for entry in classes for each in _folders(entry))
    shared = [name for name, count in inner.items() if count == len(classes)]
    if len(classes) < 2 or len(shared) < 2:
        return []
    text = (
        f"{folder}: the classes are taken to be {listed([each.name for each in classes])}, "
        f"but each holds the folders {listed(shared)}. If those are the classes, call the upper "
        "folders train and test, or set partition = 'natural' if they are sites."
    )
    return [
        Finding(text, stops=any(split_of(classes, names) for names in (TRAIN_NAMES, TEST_NAMES)))
    ]
