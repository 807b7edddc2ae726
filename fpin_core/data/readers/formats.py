"""What a file or a folder is, by its name."""

import re
from pathlib import Path

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".parquet", *WORKBOOKS)
DATA_FILES = (".npz", *TABLES)
PLAIN_TEXT = (".txt", ".tab", ".data")  # tables too, if they are named outright
PICTURES = {
    *(".apng", ".avif", ".bmp", ".dib", ".gif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".mpo", ".pbm", ".pfm", ".pgm", ".pjpeg", ".png", ".pnm", ".ppm", ".qoi", ".tga", ".tif"),
    *(".tiff", ".webp"),
    # Pillow reads none of these unaided. They are counted, so that no class vanishes unnoticed.
    *(".arw", ".cr2", ".dcm", ".dng", ".heic", ".heif", ".jxl", ".nef", ".svg"),
}
TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation")


def split_of(entries: list[Path], names: tuple[str, ...]) -> Path | None:
    """The entry called by the first of `names` that any is: `test`, or else `seg_test.csv`."""
    for name in names:
        exact = [entry for entry in entries if entry.stem.lower() == name]
        within = [
            entry for entry in entries if {name, f"{name}set", f"{name}data"} & _words(entry.stem)
        ]
        if len(found := exact or within) == 1:
            return found[0]
    return None


def _words(name: str) -> set[str]:
    return set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
