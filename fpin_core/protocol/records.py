"""Weights to and from Flower's records, in Flower's own format (.npy).

A model's headers are the same in every message, and making and parsing them costs more than
copying the numbers, so both are cached.
"""

import io
from functools import lru_cache

import numpy as np
from flwr.app import Array, ArrayRecord

from fpin_core.learning.weights import Weights
from fpin_core.protocol.litter import count_bytes


def to_record(weights: Weights) -> ArrayRecord:
    count_bytes(sum(each.nbytes for each in weights.values()))
    return ArrayRecord({name: _to_array(array) for name, array in weights.items()})


def to_weights(record: ArrayRecord) -> Weights:
    return {name: decode(array.data) for name, array in record.items()}


def decode(data: bytes) -> np.ndarray:
    """Judges the bytes by their own header, never unpickles, and never allocates more than them."""
    count_bytes(len(data))
    start = 10 + int.from_bytes(data[8:10], "little")
    shape, fortran, dtype = _parse_header(data[:start])
    values = np.frombuffer(data, dtype, offset=start)
    return values.reshape(shape, order="F" if fortran else "C").copy()


def _to_array(array: np.ndarray) -> Array:
    name, header = _header(array.dtype, array.shape)
    return Array(name, array.shape, "numpy.ndarray", header + array.tobytes())


@lru_cache(maxsize=1024)
def _header(dtype: np.dtype, shape: tuple[int, ...]) -> tuple[str, bytes]:
    buffer, fields = io.BytesIO(), {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, fields)
    return str(dtype), buffer.getvalue()


@lru_cache(maxsize=1024)
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    stream = io.BytesIO(header)
    np.lib.format.read_magic(stream)
    return np.lib.format.read_array_header_1_0(stream)
