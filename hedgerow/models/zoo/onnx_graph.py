"""Reads the convolutions of an ONNX file as data. Nothing in the file is run."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.errors import UserError

_MOST_BYTES = 2**29


@dataclasses.dataclass(frozen=True)
class Convolution:
    kernel: np.ndarray
    """`[outputs, inputs of a group, height, width]`."""
    bias: np.ndarray
    stride: int
    has_silu: bool


def convolutions(path: Path) -> list[Convolution]:
    """Lists the convolutions depth first from the outputs, whatever their order in the file."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is larger than {_MOST_BYTES // 2**20} MiB")
        graph = onnx.load_model_from_string(path.read_bytes()).graph
        # A tensor that lies outside would have us open whichever file this one names.
        inside = (each for each in graph.initializer if each.data_location != each.EXTERNAL)
        values = {each.name: onnx.numpy_helper.to_array(each) for each in inside}
        return list(_found(graph, values))
    except (OSError, DecodeError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise UserError(
            f"{path} is not a readable ONNX file ({error}). Fetch it again, or give another."
        ) from None


def _found(graph: Any, values: dict[str, np.ndarray]) -> Iterator[Convolution]:
    makers = {name: node for node in graph.node for name in node.output}
    gates = {node.output[0]: node.input[:] for node in graph.node if node.op_type == "Sigmoid"}
    products = [node.input[:] for node in graph.node if node.op_type == "Mul"]
    silu = {x for pair in products for x in pair for gate in pair if gates.get(gate) == [x]}

    def visit(name: str) -> Iterator[Convolution]:
        if (node := makers.pop(name, None)) is None:
            return
        for source in node.input:
            yield from visit(source)
        if node.op_type == "Conv" and len(node.input) == 3 and values.keys() >= {*node.input[1:]}:
            kernel, bias = (values[each].astype(np.float32) for each in node.input[1:])
            strides = [n for each in node.attribute if each.name == "strides" for n in each.ints]
            yield Convolution(kernel, bias, max(strides, default=1), name in silu)

    for output in graph.output:
        yield from visit(output.name)
