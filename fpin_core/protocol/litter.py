"""Freeing the models in Flower's messages, whose content refers to itself.

Only the garbage collector can free that. It counts objects and not bytes, so it would let
hundreds of rounds' models pile up.
"""

import gc

MOST_BYTES = 2**24
_since_last = 0


def count_bytes(more: int) -> None:
    """Call it for each model that goes into a record or comes out of one."""
    global _since_last
    _since_last += more
    if _since_last > MOST_BYTES:
        _since_last = 0
        gc.collect()
