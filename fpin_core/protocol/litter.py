"""Freeing the models in Flower's messages, whose content refers to itself.

Only the garbage collector can free that. It counts objects and not bytes, so it would let
hundreds of rounds' models pile up.
"""

import gc
import time

from flwr.app import RecordDict

MOST_BYTES, MOST_OF_THE_TIME = 2**22, 0.02
_bytes, _not_before = 0, 0.0


def count_bytes(more: int) -> None:
    """Call it for each model that goes into a record or comes out of one."""
    global _bytes, _not_before
    _bytes += more
    if _bytes > MOST_BYTES and (began := time.monotonic()) > _not_before:
        gc.collect()
        _bytes, _not_before = 0, began + (time.monotonic() - began) / MOST_OF_THE_TIME


def count_message(content: RecordDict) -> None:
    """With a reply that is as large. A joined model is in no record of arrays."""
    count_bytes(2 * sum(record.count_bytes() for record in content.values()))
