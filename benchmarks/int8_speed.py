"""Times hedgerow's int8 LiteRT file against its float32 one, and against the stock converter's.

Run it as `python -m benchmarks.int8_speed`. Weights are random, which does not change the time.
"""

import functools
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from benchmarks import tables
from hedgerow import loader, task_factory
from hedgerow.export import litert
from hedgerow.export.int8 import Int8Model
from hedgerow.export.serving import Serving
from hedgerow.graph import folding
from hedgerow.inference.runtimes import timing

BACKBONES = {"ResNet-18": "resnet.model_id=18", "MobileNetV2": "type=mobilenet"}
SHAPE = (1, 224, 224, 3)
IMAGES = np.random.default_rng(0).integers(256, size=(4, *SHAPE[1:])).astype(np.float32)


def stock_int8(serving: Serving, path: Path) -> None:
    """Full-integer conversion as LiteRT's guide gives it."""
    function = serving.function().get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], serving.network)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in IMAGES)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = tf.uint8
    path.write_bytes(converter.convert())


def milliseconds(backbone: str, folder: Path) -> list[float]:
    keys = ["task.model.num_classes=1000", "task.model.input_size=[224,224,3]"]
    keys.append(f"task.model.backbone.{backbone}")
    task = task_factory.get_task(loader.load("classification", [], keys).task)
    model = task.build_model()
    litert.write(Serving(folding.fold(model), task.decode, SHAPE), folder / "float32")
    litert.write(
        Serving(Int8Model(model, IMAGES, "minmax"), task.decode, SHAPE, "int8"), folder / "int8"
    )
    stock_int8(Serving(model, task.decode, SHAPE), folder / "stock")
    calls = []
    for name in ("float32", "int8", "stock"):
        runner = Interpreter(str(folder / name), num_threads=1).get_signature_runner()
        pixels = IMAGES[:1].astype(runner.get_input_details()["image"]["dtype"])
        calls.append(functools.partial(runner, image=pixels))
    return [latency.median_ms for latency in timing.latencies(calls, seconds=2)]


def main() -> None:
    for name, backbone in BACKBONES.items():
        with tempfile.TemporaryDirectory() as folder:
            in_float, ours, stock = milliseconds(backbone, Path(folder))
        row = {
            "Model": name,
            "int8 (ms)": f"{ours:.1f}",
            "Speed over float32": f"{in_float / ours:.1f}x",
            "Over the stock converter's int8": f"{stock / ours:.2f}x",
        }
        tables.store("int8_speed", row | tables.machine())


if __name__ == "__main__":
    main()
