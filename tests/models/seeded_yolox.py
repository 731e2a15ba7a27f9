"""YOLOX as an ONNX file with random weights, laid out as the makers' exports are."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

SIDE = 64
_WIDTHS = {"yolox_nano": 16, "yolox_tiny": 24, "yolox_s": 32}


class _Graph:
    """A tensor is its name and its channels."""

    def __init__(self, separable):
        self.separable, self.random = separable, np.random.default_rng(0)
        self.nodes, self.tensors = [], []

    def constant(self, values, dtype=np.int64):
        name = f"constant{len(self.tensors)}"
        self.tensors.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def op(self, kind, *inputs, **keys):
        self.nodes.append(helper.make_node(kind, inputs, [f"node{len(self.nodes)}"], **keys))
        return self.nodes[-1].output[0]

    def linear(self, x, width, size=1, stride=1, groups=1, gain=1.0):
        shape = width, x[1] // groups, size, size
        kernel = self.random.normal(0, gain / np.prod(shape[1:]) ** 0.5, shape)
        weights = self.constant(kernel, "f"), self.constant(self.random.normal(0, 0.5, width), "f")
        keys = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": groups}
        return self.op("Conv", x[0], *weights, **keys)

    def plain(self, x, width, *geometry, gain=1.2):
        y = self.linear(x, width, *geometry, gain=gain)
        return self.op("Mul", y, self.op("Sigmoid", y)), width

    def wide(self, x, width, stride=1):
        if self.separable:
            return self.plain(self.plain(x, x[1], 3, stride, x[1]), width)
        return self.plain(x, width, 3, stride)

    def join(self, *parts):
        return self.op("Concat", *(each[0] for each in parts), axis=1), sum(p[1] for p in parts)

    def csp(self, x, width, depth=1, residual=False):
        half = width // 2
        y, short = self.plain(x, half), self.plain(x, half)
        for _ in range(depth):
            branch = self.wide(self.plain(y, half), half)
            y = (self.op("Add", branch[0], y[0]), half) if residual else branch
        return self.plain(self.join(y, short), width)

    def doubled(self, x):
        scales = self.constant([], "f"), self.constant([1, 1, 2, 2], "f")
        keys = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.op("Resize", x[0], *scales, **keys), x[1]

    def head(self, x, width):
        x = self.plain(x, width)
        classes, boxes = (self.wide(self.wide(x, width), width) for _ in range(2))
        scores = (
            self.op("Sigmoid", self.linear(y, n, gain=2)) for y, n in ((boxes, 1), (classes, 80))
        )
        rows = self.op("Concat", self.linear(boxes, 4), *scores, axis=1)
        return self.op("Reshape", rows, self.constant([1, 85, -1]))

    def detector(self, width):
        limits = [self.constant(each) for each in ([SIDE, SIDE], [2, 3], [2, 2])]
        starts = ([0, 0], [1, 0], [0, 1], [1, 1])
        x = self.join(*((self.op("Slice", "images", self.constant(s), *limits), 3) for s in starts))
        levels = [self.plain(x, width, 3, gain=0.01)]
        for depth in (1, 3, 3):
            x = self.wide(levels[-1], 2 * levels[-1][1], 2)
            levels.append(self.csp(x, x[1], depth, residual=True))
        x = self.plain(self.wide(levels[-1], 16 * width, 2), 8 * width)
        pools = [
            self.op("MaxPool", x[0], kernel_shape=[n, n], pads=[n // 2] * 4) for n in (5, 9, 13)
        ]
        x = self.plain(self.join(x, *((pool, x[1]) for pool in pools)), 16 * width)
        top = self.plain(self.csp(x, 16 * width), 8 * width)
        middle = self.plain(self.csp(self.join(self.doubled(top), levels[3]), 8 * width), 4 * width)
        maps = [self.csp(self.join(self.doubled(middle), levels[2]), 4 * width)]
        for side in (middle, top):
            maps.append(self.csp(self.join(self.wide(maps[-1], side[1], 2), side), 2 * side[1]))
        rows = self.op("Concat", *(self.head(each, 4 * width) for each in maps), axis=2)
        return self.op("Transpose", rows, perm=[0, 2, 1])


def write(name, folder, shuffled=False):
    graph = _Graph(separable=name == "yolox_nano")
    output = graph.detector(_WIDTHS[name])
    if shuffled:
        graph.random.shuffle(graph.nodes)
    ends = (
        [helper.make_tensor_value_info(end, onnx.TensorProto.FLOAT, shape)]
        for end, shape in (("images", [1, 3, SIDE, SIDE]), (output, None))
    )
    whole = helper.make_graph(graph.nodes, name, *ends, graph.tensors)
    model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 11)], ir_version=6)
    onnx.save(model, folder / f"{name}.onnx")
    return folder / f"{name}.onnx"
