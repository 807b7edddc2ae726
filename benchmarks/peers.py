"""A text encoder on ONNX Runtime and on OpenVINO, in batches sorted by length.

That is how sentence-transformers uses them. Its own bridge to them needs an older `transformers`
than fpin does, so the engines are called directly.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
import transformers

from fpin_core.base.machine import cores

FILE, BATCH = "encoder.onnx", 32

Engine = Callable[[dict[str, np.ndarray]], np.ndarray]


class _States(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(name)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def peers_of(name: str) -> dict[str, Callable[[Sequence[str], str], np.ndarray]]:
    """The model is exported here, which is not timed."""
    example, sides = [torch.ones(2, 9, dtype=torch.long) for _ in range(2)], {0: "n", 1: "length"}
    names = ["input_ids", "attention_mask"]
    options = {"input_names": names, "dynamic_shapes": [sides, sides], "verbose": False}
    torch.onnx.export(_States(name).eval(), tuple(example), FILE, **options)
    engines = {"ONNX Runtime": _onnx_runtime, "OpenVINO": _openvino}
    return {title: partial(_encoded, name, engine) for title, engine in engines.items()}


def _onnx_runtime() -> Engine:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    (options := onnxruntime.SessionOptions()).intra_op_num_threads = cores()
    session = onnxruntime.InferenceSession(FILE, options)
    return lambda tokens: session.run(None, tokens)[0]


def _openvino() -> Engine:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino

    model = openvino.Core().compile_model(FILE, "CPU", {"INFERENCE_NUM_THREADS": cores()})
    return lambda tokens: model(tokens)[0]


def _encoded(name: str, load: Callable[[], Engine], texts: Sequence[str], _: str) -> np.ndarray:
    tokenizer, engine, vectors = transformers.AutoTokenizer.from_pretrained(name), load(), []
    order = np.argsort([len(text) for text in texts], kind="stable")
    for start in range(0, len(texts), BATCH):
        batch = [texts[place] for place in order[start : start + BATCH]]
        tokens = tokenizer(batch, padding=True, truncation=True, return_tensors="np")
        mask = tokens["attention_mask"]
        states = engine({"input_ids": tokens["input_ids"], "attention_mask": mask})
        vectors.append(np.einsum("ntd,nt->nd", states, mask / mask.sum(1, keepdims=True)))
    return np.concatenate(vectors)[np.argsort(order)]
