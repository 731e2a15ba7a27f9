"""Without VNNI, x86 adds pairs of products in 16 bits, where full int8 weights overflow."""

import platform
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import tf_keras
from onnx import numpy_helper
from tf_keras import layers

from hedgerow.export import formats
from hedgerow.export.int8 import Int8Model
from hedgerow.export.serving import Serving

_RUN = """
import sys, numpy, onnxruntime
for name in sys.argv[1:]:
    found = onnxruntime.InferenceSession(name).run(None, {"image": numpy.load("pixels.npy")})
    numpy.save(name, found[0])
"""


def weights_of(model):
    """The stored kernels of convolutions, depthwise ones aside."""
    found = (t for t in model.graph.initializer if len(t.dims) == 4 and t.name.endswith("input1/0"))
    return [tensor for tensor in found if tensor.dims[1] > 1]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Bright pixels and weights of one sign, in 7 bits and as training would leave them in 8."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("onnx")
    stack = [layers.Conv2D(16, 3), layers.DepthwiseConv2D(3), layers.Conv2D(16, 1, groups=2)]
    model = tf_keras.Sequential(
        [tf_keras.Input([8, 8, 3]), *stack, layers.Flatten(), layers.Dense(8)]
    )
    model = tf_keras.Model(model.input, model.output)
    model.set_weights([random.uniform(0.01, 0.02, w.shape) for w in model.get_weights()])
    pixels = random.integers(200, 256, size=(16, 8, 8, 3), dtype=np.uint8)
    np.save(folder / "pixels.npy", pixels)
    for limit in (63, 127):
        network = Int8Model(model, pixels, "minmax", weight_limit=limit)
        serving = Serving(network, lambda y: {"y": y}, pixels.shape, "int8")
        formats.get("onnx").write(serving, folder / f"{limit}.onnx")
    return folder, model(pixels).numpy()


def test_no_pair_of_products_can_overflow(files, exported):
    export = exported("segmentation", "onnx", "int8")[0]
    for path in (files[0] / "63.onnx", export / "model.onnx"):
        kernels = [*map(numpy_helper.to_array, weights_of(onnx.load(path)))]
        assert {kernel.dtype for kernel in kernels} == {np.dtype("int8")}
        assert 2 * 255 * max(int(np.abs(kernel).max()) for kernel in kernels) < 2**15
    types = {tensor.data_type for tensor in weights_of(onnx.load(files[0] / "127.onnx"))}
    assert types == {onnx.TensorProto.UINT8}


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the fault is x86's")
@pytest.mark.skipif(not shutil.which("valgrind"), reason="Valgrind stands in for an AVX2 processor")
def test_files_are_right_on_avx2_where_plain_int8_weights_are_not(files):
    folder, expected = files
    plain = onnx.load(folder / "127.onnx")
    for tensor in plain.graph.initializer:
        if tensor.data_type == tensor.UINT8 and "/input1/" in tensor.name:
            signed = (numpy_helper.to_array(tensor).astype(int) - 128).astype(np.int8)
            tensor.CopyFrom(numpy_helper.from_array(signed, tensor.name))
    onnx.save(plain, folder / "plain.onnx")
    names = "63.onnx", "127.onnx", "plain.onnx"
    command = ["valgrind", "--tool=none", "--quiet", sys.executable, "-c", _RUN, *names]
    subprocess.run(command, cwd=folder, check=True)
    errors = [np.abs(np.load(folder / f"{name}.npy") / expected - 1).max() for name in names]
    print(errors)
    assert max(errors[:2]) < 0.02 < 0.2 < errors[2]
