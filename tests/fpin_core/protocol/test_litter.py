import gc
import tracemalloc

import numpy as np
from flwr.app import ConfigRecord, RecordDict

from fpin_core.protocol import litter
from fpin_core.protocol.records import to_record


def test_the_models_of_past_rounds_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(litter, "MOST_OF_THE_TIME", np.inf)
    monkeypatch.setattr(litter, "_not_before", 0)
    model = {"weight": np.zeros(2**22, np.uint8)}
    gc.disable()  # as it all but is, in a command
    tracemalloc.start()
    try:
        for _ in range(16):
            assert RecordDict({"model": to_record(model)}).array_records
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 6 * 2**22


def test_a_joined_model_counts_too(monkeypatch):
    monkeypatch.setattr(litter, "count_bytes", (counts := []).append)
    litter.count_message(RecordDict({"body": ConfigRecord({"model": bytes(1000)})}))
    assert counts == [2 * (1000 + len("model"))]
