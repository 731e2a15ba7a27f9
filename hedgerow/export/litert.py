"""LiteRT's flatbuffer, with built-in operators only, and its interpreter."""

import copy
import re
from pathlib import Path

import numpy as np
import tensorflow as tf
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from hedgerow.errors import RunError
from hedgerow.export import litert_edits, timing
from hedgerow.export.runtime import Outputs, Runtime
from hedgerow.export.serving import INPUT, Serving, unconvertible
from hedgerow.export.timing import OperatorTime

# With fewer zeros, the indices of a sparse encoding cost more than it saves.
_SPARSE_FROM = 0.5
_SECONDS_PER_OPERATOR = 0.01


def write(serving: Serving, path: Path) -> None:
    content = _converted(serving, sparse=False)
    if serving.sparsity >= _SPARSE_FROM:
        sparse = _converted(serving, sparse=True)
        content = sparse if len(sparse) < len(content) and _loads(sparse) else content
    model = flatbuffer_utils.read_model_from_bytearray(content)
    if serving.precision == "int8":
        litert_edits.take_bytes(model)
        litert_edits.restore_float(model, serving.float_kernels)
    litert_edits.name_ends(model)
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _converted(serving: Serving, sparse: bool) -> bytes:
    function = serving.function().get_concrete_function()
    owner = tf.Module()
    owner.weights = list(function.variables)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], owner)
    converter.optimizations = [tf.lite.Optimize.EXPERIMENTAL_SPARSITY] if sparse else []
    if serving.precision != "float32":
        converter.optimizations.append(tf.lite.Optimize.DEFAULT)
    if serving.precision == "float16":
        converter.target_spec.supported_types = [tf.float16]
    try:
        return converter.convert()
    except Exception as error:  # The converter's own class of error is private.
        raise _explained(error, function) from None


def _loads(content: bytes) -> bool:
    """The converter writes some sparse kernels that LiteRT's default CPU delegate refuses."""
    try:
        litert.Interpreter(model_content=content).allocate_tensors()
    except RuntimeError:
        return False
    return True


def _explained(error: Exception, function: tf.types.experimental.ConcreteFunction) -> RunError:
    kinds = set(re.findall(r"'tf\.(\w+)' op is neither a custom op nor a flex op", str(error)))
    if operators := {
        op.name: op.type for op in function.graph.get_operations() if op.type in kinds
    }:
        return unconvertible("LiteRT", operators)
    return RunError(f"LiteRT's converter failed: {str(error).strip():.400}")


class LiteRTRuntime(Runtime):
    def __init__(self, path: Path, threads: int) -> None:
        self._path, self.threads = path, threads
        self._interpreter = litert.Interpreter(model_content=path.read_bytes(), num_threads=threads)
        self._runner = self._interpreter.get_signature_runner()
        details = self._runner.get_input_details()[INPUT]
        self.shape, self.dtype = tuple(details["shape"].tolist()), details["dtype"]

    def invoke(self, pixels: np.ndarray) -> Outputs:
        return self._runner(**{INPUT: pixels})

    def profile(self, pixels: np.ndarray) -> list[OperatorTime]:
        """Python's interpreter has no profiler, so each operator is timed as a model of its own."""
        model = flatbuffer_utils.read_model_from_bytearray(self._path.read_bytes())
        whole = litert.Interpreter(str(self._path), experimental_preserve_all_tensors=True)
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
                    model_content=_alone(model, operator, inputs, whole), num_threads=self.threads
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
    """A model of one operator, whose other inputs are constants with the values in `whole`."""
    used = list(dict.fromkeys(i for i in (*operator.inputs, *operator.outputs) if i >= 0))
    small, graph = copy.copy(model), schema.SubGraphT()
    small.subgraphs, small.buffers = [graph], [schema.BufferT()]
    small.signatureDefs = small.metadata = None
    graph.tensors = [copy.copy(model.subgraphs[0].tensors[index]) for index in used]
    for index, tensor in zip(used, graph.tensors, strict=True):
        is_constant = index not in inputs and index not in operator.outputs
        tensor.buffer = (
            litert_edits.add_buffer(small, whole.get_tensor(index)) if is_constant else 0
        )
    only = copy.copy(operator)
    only.inputs = [used.index(index) if index >= 0 else index for index in operator.inputs]
    only.outputs = [used.index(index) for index in operator.outputs]
    graph.operators, graph.outputs = [only], only.outputs
    graph.inputs = [used.index(index) for index in inputs]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(small))
