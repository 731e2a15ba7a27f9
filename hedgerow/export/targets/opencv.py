"""An ONNX file for OpenCV's `dnn` and for OpenVINO."""

import dataclasses
from pathlib import Path

import numpy as np
import onnx
import tensorflow as tf

from hedgerow.export.serving import Serving
from hedgerow.export.targets import external
from hedgerow.export.targets.target import Check, Target
from hedgerow.inference.runtimes.runtime import Runtime


class OpenCV(Target):
    """Puts channels first, as `blobFromImage` does, and fixes the batch, to need no `Loop`."""

    layout, default_batch = "NCHW", 1

    def adapt(self, serving: Serving) -> Serving:
        batch, height, width, channels = serving.shape
        return dataclasses.replace(
            serving,
            network=lambda planes: serving.network(tf.transpose(planes, [0, 2, 3, 1])),
            shape=(batch, channels, height, width),
        )

    def complete(self, path: Path, serving: Serving) -> list[str]:
        """Puts an operator that changes nothing between each sigmoid and its rounding.

        OpenCV 5.1 would fuse the two, and computes that wrongly.
        """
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
        expected = ours.run(pixels)
        cure = " Before OpenCV 5, a detector needs --raw_outputs." if "boxes" in expected else ""
        return [
            external.compare("OpenCV", path, self.codec, batches, expected, cure),
            external.compare("OpenVINO", path, self.codec, batches, expected),
        ]
