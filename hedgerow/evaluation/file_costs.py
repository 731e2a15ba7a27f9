"""Counts the weights and the arithmetic of any ONNX or LiteRT file, operator by operator."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

# These only unpack a stored weight for the operator that uses it.
_UNPACKING = ("DequantizeLinear", "QuantizeLinear", "Cast", "Identity", "DEQUANTIZE", "DENSIFY")
_KERNELS = ("conv", "gemm", "matmul", "fully_connected")
_LITERT_TYPES = {"FLOAT32": "f4", "FLOAT16": "f2", "INT8": "i1", "UINT8": "u1", "INT32": "i4"}


@dataclasses.dataclass(frozen=True)
class _Stored:
    count: int
    values: np.ndarray
    """Fewer than `count`, where zeros are left out."""


@dataclasses.dataclass(frozen=True)
class _Operator:
    name: str
    kind: str
    inputs: Sequence[Any]
    output: Any


@dataclasses.dataclass(frozen=True)
class _File:
    operators: list[_Operator]
    stored: dict[Any, _Stored]
    shapes: dict[Any, Sequence[int]]
    """Of each tensor, with the channels last and without the batch."""


def by_operator(path: Path, input_shape: Sequence[int]) -> Iterator[dict[str, Any]]:
    """A row for each operator with weights, for one image. `input_shape` fixes any open side."""
    with path.open("rb") as start:
        is_litert = start.read(8)[4:] == b"TFL3"
    file = _litert(path) if is_litert else _onnx(path, input_shape)
    stored = dict(file.stored)
    for operator in file.operators:
        own = [stored[name] for name in operator.inputs if name in stored]
        if operator.kind in _UNPACKING:
            stored |= {operator.output: own[0]} if operator.inputs[0] in stored else {}
            continue
        has_kernel = any(word in operator.kind.lower() for word in _KERNELS)
        # Other operators' whole numbers are axes and sizes.
        own = [w for w in own if w.count > 1 and (has_kernel or w.values.dtype not in ("i4", "i8"))]
        if not own:
            continue
        kernel, shape = max(own, key=lambda w: w.count), file.shapes.get(operator.output, [])
        # A transposed convolution applies its kernel once for each place of its input.
        source = {"ConvTranspose": 0, "TRANSPOSE_CONV": 2}.get(operator.kind)
        places = shape if source is None else file.shapes.get(operator.inputs[source], [])
        yield {
            "name": operator.name,
            "kind": operator.kind,
            "shape": tuple(shape),
            "parameters": sum(w.count for w in own),
            "nonzero": sum(int(np.count_nonzero(w.values)) for w in own),
            "macs": has_kernel * kernel.count * math.prod(places[:-1]),
            "bits": 8 * kernel.values.itemsize,
            "bytes": sum(w.values.nbytes for w in own),
        }


def _onnx(path: Path, input_shape: Sequence[int]) -> _File:
    import onnx

    model = onnx.load(path, "protobuf")
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            tensors[node.output[0]] = node.attribute[0].t
    image = next(each for each in model.graph.input if each.name not in tensors)
    for side, size in zip(image.type.tensor_type.shape.dim, input_shape, strict=True):
        side.dim_value = size
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes: dict[Any, Sequence[int]] = {
        each.name: [side.dim_value for side in each.type.tensor_type.shape.dim[1:]]
        for each in (*graph.input, *graph.value_info, *graph.output)
    }
    convolutions = [node for node in graph.node if "Conv" in node.op_type]
    maps = {name for node in convolutions for name in (node.input[0], node.output[0])}
    shapes |= {name: [*shapes[name][1:], *shapes[name][:1]] for name in maps if name in shapes}
    arrays = {name: onnx.numpy_helper.to_array(tensor) for name, tensor in tensors.items()}
    return _File(
        [_Operator(n.name or n.output[0], n.op_type, n.input, n.output[0]) for n in graph.node],
        {name: _Stored(values.size, values) for name, values in arrays.items()},
        shapes,
    )


def _litert(path: Path) -> _File:
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph = model.subgraphs[0]
    kinds = {
        number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()
    }
    codes = [kinds[max(c.builtinCode, c.deprecatedBuiltinCode)] for c in model.operatorCodes]
    dtypes = {getattr(schema.TensorType, name): dtype for name, dtype in _LITERT_TYPES.items()}
    stored, shapes = {}, {}
    for number, tensor in enumerate(graph.tensors):
        shape = [] if tensor.shape is None else list(map(int, tensor.shape))
        shapes[number], data = shape[1:], model.buffers[tensor.buffer].data
        if data is not None and len(data) and tensor.type in dtypes:
            stored[number] = _Stored(math.prod(shape), np.frombuffer(data, dtypes[tensor.type]))
    operators = [
        _Operator(
            # The converter joins the names of all that it has fused.
            (graph.tensors[each.outputs[0]].name or b"").decode(errors="replace").split(";")[0],
            codes[each.opcodeIndex],
            list(map(int, each.inputs)),
            int(each.outputs[0]),
        )
        for each in graph.operators
    ]
    return _File(operators, stored, dict(shapes))
