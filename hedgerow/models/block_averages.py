"""Gives a classifier's head the average features of every block (Evci et al., 2022).

The last layer of a pretrained network keeps what told its own classes apart. Texture, colour and
parts, which other classes need, are found in the blocks before it.
"""

import math

import tf_keras
from tf_keras import layers

from hedgerow.configs.classification import ClassificationModel
from hedgerow.errors import UserError
from hedgerow.graph import flat
from hedgerow.graph.flat import Tensor
from hedgerow.models.style import Style

NORMS = "head/block_norm"
"""How the names begin of the layers that bring each block's averages to one scale."""

# Finer maps take long to average, and add nothing.
_LEAST_STRIDE = 8


def joined(config: ClassificationModel, image: Tensor, last: Tensor, style: Style) -> Tensor:
    """Returns the backbone's `last` vector, joined to the averages of its blocks' widest maps."""
    if config.backbone.type != "timm":
        raise UserError(
            f"task.model.pool_every_block needs a timm backbone, and this is {config.backbone.type}"
            ". Set it to false."
        )
    nodes = flat.Graph(tf_keras.Model(image, last)).nodes
    widest = [node.layer.get_input_at(-1) for node in nodes if node.name.endswith("/project")]
    maps = [each for each in widest if each.shape[1] <= math.ceil(image.shape[1] / _LEAST_STRIDE)]
    vectors = [
        layers.GlobalAveragePooling2D(name=f"head/block_pool{number}")(each)
        for number, each in enumerate(maps, 1)
    ] + [last]
    # The whole has a length of about 1, so that a step moves the logits no more than usual.
    scale = tf_keras.initializers.Constant(sum(each.shape[-1] for each in vectors) ** -0.5)
    scaled = [
        style.norm(f"{NORMS}{number}", gamma_initializer=scale)(each)
        for number, each in enumerate(vectors, 1)
    ]
    return layers.Concatenate(name="head/blocks")(scaled)
