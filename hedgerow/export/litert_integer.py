"""The changes to a converted int8 flatbuffer that accelerators need."""

import copy

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from hedgerow.errors import RunError, some
from hedgerow.export import litert_edits
from hedgerow.export.serving import layer_of

_OPS, _TYPES = schema.BuiltinOperator, schema.TensorType
_CHANNELS = 3
# The converter marks every convolution with version 6 if one of them has groups.
_INT8_CONV_VERSION = 3


def make_integer_only(model: schema.ModelT) -> None:
    """Removes grouped convolutions and float outputs, and refuses any other float operator."""
    graph = model.subgraphs[0]
    _output_integers(model)
    graph.operators = [part for whole in graph.operators for part in _ungrouped(model, whole)]
    _drop_unused(model)
    in_float = {
        f"{flatbuffer_utils.opcode_to_name(model, operator.opcodeIndex)} in "
        f"{layer_of(tensor.name.decode().partition(';')[0])}": None
        for operator in graph.operators
        if (tensor := graph.tensors[operator.outputs[0]]).type == _TYPES.FLOAT32
        and litert_edits.code_of(model, operator) != _OPS.DEQUANTIZE
    }
    if in_float:
        raise RunError(
            f"an accelerator needs integers throughout, and these have no int8 form: "
            f"{some(in_float)}. Choose another backbone, or export without --target=npu."
        )


def _output_integers(model: schema.ModelT) -> None:
    """Drops the operator that dequantizes each output, which then is int8."""
    graph = model.subgraphs[0]
    makers = {operator.outputs[0]: operator for operator in graph.operators}
    for end in model.signatureDefs[0].outputs:
        last = makers[end.tensorIndex]
        if litert_edits.code_of(model, last) == _OPS.DEQUANTIZE:
            graph.operators.remove(last)
            end.tensorIndex = last.inputs[0]
    graph.outputs = [end.tensorIndex for end in model.signatureDefs[0].outputs]


def _ungrouped(model: schema.ModelT, operator: schema.OperatorT) -> list[schema.OperatorT]:
    """Replaces a grouped convolution by a split, a convolution for each group, and a join."""
    if litert_edits.code_of(model, operator) != _OPS.CONV_2D:
        return [operator]
    tensors = model.subgraphs[0].tensors
    (source, kernel, bias), (result,) = operator.inputs, operator.outputs
    groups = int(tensors[source].shape[-1] // tensors[kernel].shape[-1])
    if groups == 1:
        return [operator]
    model.operatorCodes[operator.opcodeIndex].version = _INT8_CONV_VERSION
    sources, results = (_split_tensor(model, each, groups, _CHANNELS) for each in (source, result))
    kernels, biases = (_split_tensor(model, each, groups, 0) for each in (kernel, bias))
    split = litert_edits.new_operator(model, _OPS.SPLIT, [_axis(model), source], sources)
    split.builtinOptionsType = schema.BuiltinOptions.SplitOptions
    split.builtinOptions = schema.SplitOptionsT(numSplits=groups)
    join = litert_edits.new_operator(model, _OPS.CONCATENATION, results, [result])
    join.builtinOptionsType = schema.BuiltinOptions.ConcatenationOptions
    join.builtinOptions = schema.ConcatenationOptionsT(axis=_CHANNELS)
    convolutions = [copy.copy(operator) for _ in range(groups)]
    for each, *inputs, output in zip(convolutions, sources, kernels, biases, results, strict=True):
        each.inputs, each.outputs = inputs, [output]
    return [split, *convolutions, join]


def _split_tensor(model: schema.ModelT, index: int, count: int, axis: int) -> list[int]:
    """Adds tensors for the equal parts of one. A constant is cut along its first axis."""
    tensors = model.subgraphs[0].tensors
    whole = tensors[index]
    stored = model.buffers[whole.buffer].data
    for number in range(count):
        part = copy.deepcopy(whole)
        part.name, part.shapeSignature = whole.name + b"/group%d" % number, None
        part.shape = [side // count if n == axis else side for n, side in enumerate(whole.shape)]
        if stored is not None:
            part.buffer = litert_edits.add_buffer(model, np.split(stored, count)[number])
        if len(whole.quantization.scale) > 1:
            part.quantization.scale = np.split(whole.quantization.scale, count)[number]
            part.quantization.zeroPoint = np.split(whole.quantization.zeroPoint, count)[number]
        tensors.append(part)
    return list(range(len(tensors) - count, len(tensors)))


def _axis(model: schema.ModelT) -> int:
    buffer = litert_edits.add_buffer(model, np.array([_CHANNELS], np.int32))
    tensors = model.subgraphs[0].tensors
    name = b"channel_axis%d" % len(tensors)
    tensors.append(schema.TensorT(shape=[], type=_TYPES.INT32, buffer=buffer, name=name))
    return len(tensors) - 1


def _drop_unused(model: schema.ModelT) -> None:
    """Removes the tensors and operator codes that nothing uses, which some runtimes refuse."""
    graph, signature = model.subgraphs[0], model.signatureDefs[0]
    used = sorted({i for each in graph.operators for i in (*each.inputs, *each.outputs) if i >= 0})
    codes = sorted({operator.opcodeIndex for operator in graph.operators})
    places = {old: new for new, old in enumerate(used)} | {-1: -1}
    emptied = {tensor.buffer for tensor in graph.tensors}
    graph.tensors = [graph.tensors[index] for index in used]
    for number in emptied - {tensor.buffer for tensor in graph.tensors}:
        model.buffers[number].data = None
    model.operatorCodes = [model.operatorCodes[index] for index in codes]
    for each in (graph, *graph.operators):
        each.inputs = [places[index] for index in each.inputs]
        each.outputs = [places[index] for index in each.outputs]
    for operator in graph.operators:
        operator.opcodeIndex = codes.index(operator.opcodeIndex)
    for end in (*signature.inputs, *signature.outputs):
        end.tensorIndex = places[end.tensorIndex]
