"""Adds a format: `hedgerow export --format=frozen_graph --import_module=frozen_graph.py`."""

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import hedgerow

PREFIX = "output/"


@hedgerow.register_export_format("frozen_graph", batch_size=1)
def write(function, path):
    frozen = convert_variables_to_constants_v2(function)
    with frozen.graph.as_default():
        for name, output in zip(sorted(function.structured_outputs), frozen.outputs, strict=True):
            tf.identity(output, name=PREFIX + name)
    path.write_bytes(frozen.graph.as_graph_def().SerializeToString())


@hedgerow.register_runtime("frozen_graph")
class FrozenGraph(hedgerow.Runtime):
    file = "model.pb"

    def __init__(self, path, threads):
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
        self.session = tf.compat.v1.Session(graph=graph)
        self.shape = tuple(graph.get_tensor_by_name("image:0").shape)
        ends = (op for op in graph.get_operations() if op.name.startswith(PREFIX))
        self.outputs = {op.name.removeprefix(PREFIX): op.outputs[0] for op in ends}

    def invoke(self, pixels):
        return self.session.run(self.outputs, {"image:0": pixels})
