"""A model in few parts, since each part of a message costs a SuperLink a request at every hop.

Flower makes two parts of every array. Here the arrays are joined into one safetensors file, whose
start rides in the message's body. A small model is then no part of its own at all.
"""

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from safetensors import SafetensorError, deserialize
from safetensors.numpy import save

IN_BODY, PIECE = 2**18, 5 * 2**20  # bytes. Winners who get the same model share its pieces

Pieces = list[ConfigRecord]


def pieces_of(model: ArrayRecord) -> Pieces:
    data = save({name: np.frombuffer(array.data, np.uint8) for name, array in model.items()})
    rest = (data[start : start + PIECE] for start in range(IN_BODY, len(data), PIECE))
    return [ConfigRecord({"model": piece}) for piece in (data[:IN_BODY], *rest)]


def joined(content: RecordDict, pieces: Pieces) -> RecordDict:
    """With those `pieces` in place of its model."""
    records = {name: record for name, record in content.items() if name != "model"}
    records["body"] = ConfigRecord({**content.config_records["body"], **pieces[0]})
    return RecordDict(records | {f"model {n}": piece for n, piece in enumerate(pieces) if n})


def is_joined(content: RecordDict) -> bool:
    return "model" in content.get("body", ())


def parted(content: RecordDict, most_bytes: float = np.inf) -> RecordDict:
    """Undoes `joined`. It raises OverflowError past `most_bytes`, and ValueError on damage."""
    records = dict(content)
    pieces = [body := records["body"]]
    while f"model {len(pieces)}" in records:
        pieces.append(records.pop(f"model {len(pieces)}"))
    data = [value for each in pieces if isinstance(value := each.get("model"), bytes)]
    if sum(map(len, data)) > most_bytes:
        raise OverflowError
    if not isinstance(body, ConfigRecord) or "model" in records or len(data) < len(pieces):
        raise ValueError("the pieces of the model are not as they should be")
    try:
        arrays = {name: bytes(each["data"]) for name, each in deserialize(b"".join(data))}
    except SafetensorError as error:
        raise ValueError(str(error)) from None
    # An array's type and shape are in its own bytes, which is where they are read.
    model = {name: Array("", (), "numpy.ndarray", arrays[name]) for name in sorted(arrays)}
    rest = ConfigRecord({key: value for key, value in body.items() if key != "model"})
    return RecordDict(records | {"body": rest, "model": ArrayRecord(model)})
