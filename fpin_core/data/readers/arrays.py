""".npz files of arrays."""

import zipfile
from pathlib import Path

import numpy as np

from fpin_core.base.errors import FpinError
from fpin_core.data.data import Data


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path), np.load(path) as file:
            return {name.lower(): file[name] for name in file}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise FpinError(f"{path} is not a readable .npz file: {error}.") from None


def read_npz(path: Path) -> Data:
    """Arrays `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`."""
    arrays = read_arrays(path)
    if {"x", "y"} <= arrays.keys():
        return Data(channels_last(arrays["x"]), arrays["y"])
    if {"x_train", "y_train", "x_test", "y_test"} <= arrays.keys():
        return joined(*(arrays[f"{a}_{part}"] for part in ("train", "test") for a in "xy"))
    raise FpinError(
        f"{path} needs the arrays x and y, or x_train, y_train, x_test and y_test; "
        f"it has: {', '.join(arrays)}."
    )


def joined(
    x_train: np.ndarray, y_train: np.ndarray, x_test: np.ndarray, y_test: np.ndarray
) -> Data:
    if x_train.shape[1:] != x_test.shape[1:] or len(x_train) != len(y_train):
        shapes = ", ".join(str(array.shape) for array in (x_train, y_train, x_test, y_test))
        raise FpinError(f"The training and test arrays do not match in shape: {shapes}.")
    labels = np.concatenate([y_train, y_test])
    inputs = channels_last(np.concatenate([x_train, x_test]))
    return Data(inputs, labels, np.arange(len(labels)) >= len(y_train))


def channels_last(inputs: np.ndarray) -> np.ndarray:
    """Grey images gain a channel axis; images in torch's order have theirs moved to the end."""
    if inputs.ndim == 3:
        return inputs[..., None]
    if inputs.ndim == 4 and inputs.shape[1] in (1, 3) and inputs.shape[3] > 4:
        return inputs.transpose(0, 2, 3, 1)
    return inputs
