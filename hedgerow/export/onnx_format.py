"""ONNX files, written by tf2onnx."""

from pathlib import Path

import onnx
import tensorflow as tf
import tf2onnx

from hedgerow.export import onnx_weights
from hedgerow.export.serving import Serving, unconvertible

OPSET = 17


def write(serving: Serving, path: Path) -> None:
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
    onnx.checker.check_model(model)
    onnx.save(model, path)
