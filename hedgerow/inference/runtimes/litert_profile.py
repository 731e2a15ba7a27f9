"""Times each operator of a LiteRT file as a model of its own, since Python has no profiler."""

import copy

import numpy as np
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from hedgerow.inference.runtimes import timing
from hedgerow.inference.runtimes.timing import OperatorTime

_SECONDS_PER_OPERATOR = 0.01


def profile(content: bytes, pixels: np.ndarray, threads: int | None) -> list[OperatorTime]:
    model = flatbuffer_utils.read_model_from_bytearray(content)
    whole = litert.Interpreter(model_content=content, experimental_preserve_all_tensors=True)
    whole.allocate_tensors()
    graph = model.subgraphs[0]
    whole.set_tensor(graph.inputs[0], pixels)
    whole.invoke()
    varying = {graph.inputs[0]}
    times = []
    for operator in graph.operators:
        # What depends on constants alone, such as widening float16 weights, runs only once.
        if inputs := list(dict.fromkeys(i for i in operator.inputs if i in varying)):
            varying.update(operator.outputs)
            alone = litert.Interpreter(
                model_content=_alone(model, operator, inputs, whole), num_threads=threads
            )
            alone.allocate_tensors()
            for details, index in zip(alone.get_input_details(), inputs, strict=True):
                alone.set_tensor(details["index"], whole.get_tensor(index))
            (latency,) = timing.latencies([alone.invoke], _SECONDS_PER_OPERATOR)
            name = graph.tensors[operator.outputs[0]].name.decode().partition(";")[0]
            kind = flatbuffer_utils.opcode_to_name(model, operator.opcodeIndex)
            times.append(OperatorTime(name, str(kind), 1000 * latency.median_ms))
    return times


def _alone(
    model: schema.ModelT, operator: schema.OperatorT, inputs: list[int], whole: litert.Interpreter
) -> bytes:
    """Builds a model of one operator, whose other inputs are constants taken from `whole`."""
    used = list(dict.fromkeys(i for i in (*operator.inputs, *operator.outputs) if i >= 0))
    small, graph = copy.copy(model), schema.SubGraphT()
    small.subgraphs, small.buffers = [graph], [schema.BufferT()]
    small.signatureDefs = small.metadata = None
    graph.tensors = [copy.copy(model.subgraphs[0].tensors[index]) for index in used]
    for index, tensor in zip(used, graph.tensors, strict=True):
        is_constant = index not in inputs and index not in operator.outputs
        tensor.buffer = len(small.buffers) if is_constant else 0
        if is_constant:
            small.buffers.append(schema.BufferT())
            small.buffers[-1].data = np.frombuffer(whole.get_tensor(index).tobytes(), np.uint8)
    only = copy.copy(operator)
    only.inputs = [used.index(index) if index >= 0 else index for index in operator.inputs]
    only.outputs = [used.index(index) for index in operator.outputs]
    graph.operators, graph.outputs = [only], only.outputs
    graph.inputs = [used.index(index) for index in inputs]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(small))
