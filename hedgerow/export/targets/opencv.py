"""An ONNX file for OpenCV's `dnn` and for OpenVINO."""

import dataclasses
from pathlib import Path

import numpy as np
import onnx
import tensorflow as tf

from hedgerow.errors import RunError
from hedgerow.export.serving import Serving
from hedgerow.export.targets import agreement, probing
from hedgerow.export.targets.target import Check, Target
from hedgerow.inference.runtimes.runtime import Runtime


class OpenCV(Target):
    """Channels come first, as `blobFromImage` gives them. A fixed batch needs no `Loop`."""

    layout, default_batch = "NCHW", 1

    def adapt(self, serving: Serving) -> Serving:
        batch, height, width, channels = serving.shape
        return dataclasses.replace(
            serving,
            network=lambda planes: serving.network(tf.transpose(planes, [0, 2, 3, 1])),
            shape=(batch, channels, height, width),
        )

    def complete(self, path: Path, serving: Serving) -> list[str]:
        """OpenCV 5.1 fuses a sigmoid with its rounding, and computes that wrongly. An operator that
        changes nothing keeps the two apart."""
        model = onnx.load(path)
        nodes = model.graph.node
        gates = {node.output[0] for node in nodes if node.op_type == "Sigmoid"}
        for place, node in reversed(list(enumerate(nodes))):
            if node.op_type == "QuantizeLinear" and node.input[0] in gates:
                apart = onnx.helper.make_node("Abs", node.input[:1], [f"{node.name}/apart"])
                node.input[0] = apart.output[0]
                nodes.insert(place, apart)
        onnx.save(model, path)
        return []

    def check(self, path: Path, pixels: np.ndarray, ours: Runtime) -> list[Check]:
        batch = ours.shape[0] or 1
        pixels = np.resize(pixels, (len(pixels) + -len(pixels) % batch, *pixels.shape[1:]))
        batches = np.stack(np.split(ours.arrange(pixels), len(pixels) // batch))
        expected, checks = ours.run(pixels), []
        for runtime in ("OpenCV", "OpenVINO"):
            try:
                ran = probing.run(runtime, path, self.codec.task, batches)
            except RunError as error:
                has_boxes = runtime == "OpenCV" and "boxes" in expected
                cure = "Before OpenCV 5, a detector needs --raw_outputs." if has_boxes else ""
                raise RunError(f"{error} {cure}".strip()) from None
            checks.append(
                agreement.judge(runtime, *ran, self.codec, expected)
                if ran
                else probing.missing(runtime)
            )
        return checks
