"""Choosing the reader for a data set's name or path."""

from pathlib import Path

from fpin_core.base.errors import FpinError, listed, unknown
from fpin_core.base.files import visible
from fpin_core.config.groups import DataSettings
from fpin_core.config.settings import BUILT_IN_DATA
from fpin_core.data.data import Data
from fpin_core.data.readers import arrays, builtin, formats, images, parts


def read_source(source: str, settings: DataSettings) -> Data:
    """A built-in data set, an image folder, a table, a folder of tables or an .npz file."""
    if source in BUILT_IN_DATA:
        return builtin.read_built_in(source, settings)
    path = Path(source)
    if not path.exists():
        hint = str(unknown("data set", path.name, BUILT_IN_DATA))
        raise FpinError(f"{path} does not exist." + (f" {hint}" if "Did you" in hint else ""))
    if path.is_dir():
        return _read_folder(path, settings)
    if path.suffix.lower() == ".npz":
        return arrays.read_npz(path)
    if path.suffix.lower() not in (*formats.TABLES, *formats.PLAIN_TEXT):
        raise FpinError(f"{path} is not a folder, nor one of: {', '.join(formats.DATA_FILES)}.")
    from fpin_core.data.readers.tables import read_table

    return read_table(path, settings)


def training_file(folder: Path, settings: DataSettings) -> Path | None:
    """None for a folder of pictures."""
    files = parts.data_files(folder)
    inner = (file for each in visible(folder) if each.is_dir() for file in images.files_under(each))
    if not files or (not settings.picture_column and any(map(images.is_picture, inner))):
        return None
    train = files[0] if len(files) == 1 else formats.split_of(files, formats.TRAIN_NAMES)
    if train is None:
        raise FpinError(
            f"{folder} holds {listed([file.name for file in files])}, and none is called train. "
            "Name one file, or set partition = 'natural' if each is a site's."
        )
    return train


def _read_folder(folder: Path, settings: DataSettings) -> Data:
    files = parts.data_files(folder)
    if (train := training_file(folder, settings)) is None:
        data = images.read_image_folder(folder, settings.image_size)
        if files and len(set(data.labels)) < 2:
            raise FpinError(
                f"{folder} has only one class folder. If {files[0].name} lists the pictures, "
                "set picture-column."
            )
        return data
    test = formats.split_of([file for file in files if file != train], formats.TEST_NAMES)
    tests = [*filter(None, [test])]
    read = parts.read_each(
        [train, *tests], tests, lambda f, own: read_source(str(f), own), settings
    )
    data = parts.joined(read, tests) if test else read[train]
    return parts.with_skipped(data, folder, {*filter(Path.is_file, visible(folder))} - {*read})
