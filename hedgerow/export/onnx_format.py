"""ONNX files, written by tf2onnx and run by ONNX Runtime."""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
import tf2onnx

from hedgerow.export import onnx_weights
from hedgerow.export.runtime import Outputs, Runtime
from hedgerow.export.serving import INPUT, Serving, unconvertible
from hedgerow.export.timing import OperatorTime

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


class OnnxRuntime(Runtime):
    def __init__(self, path: Path, threads: int) -> None:
        self._path, self.threads = path, threads
        self._session = self._open()
        (details,) = self._session.get_inputs()
        self.shape = tuple(side if isinstance(side, int) else None for side in details.shape)
        self.dtype = np.uint8 if details.type == "tensor(uint8)" else np.float32
        self._names = [output.name for output in self._session.get_outputs()]

    def invoke(self, pixels: np.ndarray) -> Outputs:
        return dict(zip(self._names, self._session.run(None, {INPUT: pixels}), strict=True))

    def profile(self, pixels: np.ndarray) -> list[OperatorTime]:
        with tempfile.TemporaryDirectory() as folder:
            session = self._open(profile_into=Path(folder))
            for _ in range(3):
                session.run(None, {INPUT: pixels})
            events = json.loads(Path(session.end_profiling()).read_bytes())
        last_run = max(event["ts"] for event in events if event["name"] == "model_run")
        return [
            OperatorTime(
                event["name"].removesuffix("_kernel_time"), event["args"]["op_name"], event["dur"]
            )
            for event in events
            if event["cat"] == "Node" and event["ts"] >= last_run
        ]

    def _open(self, profile_into: Path | None = None) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = self.threads, 3
        # Spinning threads would steal time from a model that is timed in turn with this one.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if profile_into is not None:
            options.enable_profiling, options.profile_file_prefix = True, str(profile_into / "run")
        return onnxruntime.InferenceSession(self._path, options, ["CPUExecutionProvider"])
