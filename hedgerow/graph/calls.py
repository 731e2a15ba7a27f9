"""The arguments that a layer was called with, so that it can be called so again."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tf_keras import layers


@dataclasses.dataclass(frozen=True)
class _Slot:
    """Stands for one of a call's tensors."""

    place: int


@dataclasses.dataclass(frozen=True)
class Call:
    """The arguments of one call of a layer, with placeholders for their tensors."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    training: bool | None = None
    """What the call fixes `training` at. With None the layer does as the model around it does."""

    @classmethod
    def of(cls, node: Any) -> "Call":
        """The call that a Keras node records. Its tensors are the node's `keras_inputs`."""
        places = {id(tensor): place for place, tensor in enumerate(node.keras_inputs)}
        args, kwargs = tf.nest.map_structure(
            lambda value: _Slot(places[id(value)]) if id(value) in places else value,
            (tuple(node.call_args), dict(node.call_kwargs)),
        )
        if not takes_training(node.layer):
            return cls(args, kwargs)
        if "training" in (names := node.layer._call_spec.arg_names[1 : len(args)]):
            args, kwargs = args[:1], dict(zip(names, args[1:], strict=True)) | kwargs
        training = kwargs.pop("training", None)
        return cls(args, kwargs, None if training is None else bool(training))

    @classmethod
    def on(cls, inputs: Any) -> "Call":
        """The call `layer(inputs)`. Its tensors are those of `inputs`, flattened."""
        slots = [_Slot(place) for place in range(len(tf.nest.flatten(inputs)))]
        return cls((tf.nest.pack_sequence_as(inputs, slots),), {})

    @property
    def is_plain(self) -> bool:
        """Whether the layer gets nothing but its input tensors and `training`."""
        others = tf.nest.flatten((self.args[1:], self.kwargs))
        has_only_tensors = all(isinstance(x, _Slot) for x in tf.nest.flatten(self.args[:1]))
        return has_only_tensors and all(value is None for value in others)

    def within(self, training: bool | None) -> "Call":
        """Returns this call as it runs inside a layer whose `training` is fixed."""
        return self if self.training is not None else dataclasses.replace(self, training=training)

    def arguments(self, tensors: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments, without `training`, for a call on `tensors`."""
        return tf.nest.map_structure(
            lambda value: tensors[value.place] if isinstance(value, _Slot) else value,
            (self.args, self.kwargs),
        )

    def run(self, layer: layers.Layer, tensors: Sequence[Any]) -> Any:
        args, kwargs = self.arguments(tensors)
        if self.training is not None and takes_training(layer):
            kwargs["training"] = self.training
        return layer(*args, **kwargs)


def takes_training(layer: layers.Layer) -> bool:
    return bool(layer._expects_training_arg)
