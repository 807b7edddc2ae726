"""The ONNX file: torch's graph, between the user's own headings and class names."""

import json
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, compose, helper, numpy_helper

from fpin.engines.trained import trained_model
from fpin.export.inputs import Input, Raw
from fpin_core.base.errors import FpinError
from fpin_core.base.files import write_whole
from fpin_core.data.spelling import class_key, class_places
from server_app.report.diagnostics import Threshold

OUTPUTS = {"prediction": "The likeliest class's name.", "probabilities": "One for each class."}
_OURS = "fpin:/"  # before every name inside the graph, so that none is a heading too
_ML = "ai.onnx.ml"


def export(folder: Path, file: Path) -> dict[str, Any]:
    if file.suffix.lower() != ".onnx":
        raise FpinError(f"{file} must end in .onnx, so that it replaces no other kind of file.")
    if not file.parent.is_dir():
        raise FpinError(f"The folder {file.parent} does not exist.")
    trained = trained_model(folder, device="cpu")
    raw, classes = Raw(trained.learner).eval(), trained.learner.schema.classes
    model = compose.add_prefix(_traced(raw), _OURS)
    inputs = [_open(model.graph, place, each) for place, each in enumerate(raw.inputs)]
    if amount := trained.learner.schema.amount:
        outputs = _close_with_amounts(model.graph, amount.name)
    else:
        outputs = _close(model.graph, classes, trained.threshold)
    model.opset_import.append(helper.make_opsetid(_ML, 2))
    about = {"version": 1, "round": trained.round, "classes": list(classes)}
    description = {**about, "inputs": inputs, "outputs": outputs}
    helper.set_model_props(model, {"fpin": json.dumps(description)})
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    write_whole(file, model.SerializeToString())
    return description


def _traced(raw: Raw) -> onnx.ModelProto:
    examples, any_size = [each.example for each in raw.inputs], torch.export.Dim.DYNAMIC
    sizes = [dict.fromkeys(range(1 + each.has_tokens), any_size) for each in raw.inputs]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    # If tracing starts autograd, it starts threads, and no worker forked after that can train.
    torch.ones((), requires_grad=True).neg().backward()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        raw(examples)  # whatever the task caches must hold real numbers, not the tracer's
        try:
            program = torch.onnx.export(
                raw, (examples,), dynamic_shapes=(sizes,), dynamo=True, verbose=False
            )
        except torch.onnx.OnnxExporterError as error:
            reason = str(error.__cause__ or error).strip().partition("\n")[0]
            raise FpinError(f"Torch cannot export this model: {reason}") from None
    assert program
    return program.model_proto


def _open(graph: onnx.GraphProto, place: int, given: Input) -> dict[str, Any]:
    """Give an input its name and, for a category, its words. Returns its description."""
    port, inner = graph.input[place], graph.input[place].name
    port.name = f"{given.name} (yours)" if given.name in OUTPUTS else given.name
    port.doc_string, tensor = given.meaning, port.type.tensor_type
    shape = ["rows", *(["tokens"] if given.has_tokens else given.example.shape[1:])]
    for size, name in zip(tensor.shape.dim, shape[: 1 + given.has_tokens], strict=False):
        size.dim_param = str(name)
    about = {"name": port.name, "type": str(given.example.numpy().dtype), "shape": shape}
    node = helper.make_node("Identity", [port.name], [inner])
    if given.categories:
        tensor.elem_type, words = TensorProto.STRING, _spellings(given.categories)
        table = {"keys_strings": [*words], "values_int64s": [*words.values()], "default_int64": -1}
        node = helper.make_node(
            "LabelEncoder", [port.name], [inner], None, None, _ML, None, **table
        )
        about |= {"type": "string", "categories": list(given.categories)}
    graph.node.insert(0, node)
    return {**about, "meaning": given.meaning, **given.more}


def _spellings(categories: Sequence[str]) -> dict[str, int]:
    """ONNX compares text exactly, so the usual other spellings of each category are listed."""
    forms = {"yes", "no", "true", "false", "1", "0", "1.0", "0.0"}
    for name in categories:
        forms |= {name, key := class_key(name), f"{key}.0"}
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    words = sorted({case(form) for form in forms for case in cases})
    return {
        word: at for word, at in zip(words, class_places(words, categories), strict=True) if at >= 0
    }


def _close_with_amounts(graph: onnx.GraphProto, name: str) -> dict[str, str]:
    """Returns what each output means."""
    column, flat, meaning = graph.output.pop().name, f"{_OURS}/flat", f"The expected {name}."
    graph.initializer.append(numpy_helper.from_array(np.array([-1]), flat))
    graph.node.append(helper.make_node("Reshape", [column, flat], ["prediction"]))
    graph.output.append(
        helper.make_tensor_value_info("prediction", TensorProto.FLOAT, ["rows"], meaning)
    )
    return {"prediction": meaning}


def _close(
    graph: onnx.GraphProto, classes: Sequence[str], threshold: Threshold | None
) -> dict[str, str]:
    chances, outputs, bars = graph.output.pop().name, dict(OUTPUTS), np.zeros(len(classes))
    best, names, bar, margins = (
        f"{_OURS}/{name}" for name in ("best", "classes", "bar", "margins")
    )
    if threshold:
        rare, least = threshold.rare, threshold.probability
        bars = np.where(np.array(classes) == rare, least, 1 - least)
        outputs["prediction"] = f"The class's name. It is {rare} from a probability of {least:g}."
    graph.initializer.append(numpy_helper.from_array(np.array(classes, object), names))
    graph.initializer.append(numpy_helper.from_array(bars.astype(np.float32), bar))
    graph.node.extend(
        [
            helper.make_node("Sub", [chances, bar], [margins]),
            helper.make_node("ArgMax", [margins], [best], axis=1, keepdims=0),
            helper.make_node("Gather", [names, best], ["prediction"]),
            helper.make_node("Identity", [chances], ["probabilities"]),
        ]
    )
    forms: list[Any] = [(TensorProto.STRING, ["rows"]), (TensorProto.FLOAT, ["rows", len(classes)])]
    for (name, meaning), form in zip(outputs.items(), forms, strict=True):
        graph.output.append(helper.make_tensor_value_info(name, form[0], form[1], meaning))
    return outputs
