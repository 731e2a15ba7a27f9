"""ONNX files, written by tf2onnx."""

import dataclasses
import json
from pathlib import Path

import onnx
import tensorflow as tf
import tf2onnx

from hedgerow.export import onnx_weights
from hedgerow.export.serving import Serving, unconvertible
from hedgerow.inference.runtimes.runtime import METADATA_KEY

OPSET = 17


def write(serving: Serving, path: Path) -> None:
    # ONNX goes on in float after the last rounding without being made to.
    serving = dataclasses.replace(serving, decodes_in_float=False)
    function = serving.function(tf.uint8 if serving.precision == "int8" else tf.float32)
    model, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=OPSET)
    # tf2onnx passes an operator that it does not know through unchanged.
    if unknown := {n.name: n.op_type for n in model.graph.node if not onnx.defs.has(n.op_type)}:
        raise unconvertible("ONNX", unknown)
    if serving.precision == "float16":
        onnx_weights.store_as_float16(model.graph)
    elif serving.precision == "int8":
        onnx_weights.store_as_int8(model.graph, serving.float_kernels)
    for end in (*model.graph.input, *model.graph.output):
        if serving.shape[0] is None:
            end.type.tensor_type.shape.dim[0].dim_param = "batch"
    _mend_nearest_resizing(model.graph)
    if serving.description:
        onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(serving.description)})
    onnx.checker.check_model(model)
    onnx.save(model, path)


def _mend_nearest_resizing(graph: onnx.GraphProto) -> None:
    """tf2onnx writes a mode that opset 13 dropped. These two pick the same pixels."""
    for node in graph.node:
        keys = {attribute.name: attribute for attribute in node.attribute}
        mode = keys.get("coordinate_transformation_mode")
        if mode is not None and mode.s == b"tf_half_pixel_for_nn":
            mode.s, keys["nearest_mode"].s = b"half_pixel", b"round_prefer_ceil"
