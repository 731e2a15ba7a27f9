"""What the runtimes of all formats have in common."""

import abc

import numpy as np

from hedgerow.export.timing import OperatorTime

Outputs = dict[str, np.ndarray]


class Runtime(abc.ABC):
    """A model, loaded in the program that users will run it with."""

    shape: tuple[int | None, ...]
    """Of the input. A batch of None may be any size."""
    dtype: type
    threads: int | None
    """None where the runtime cannot be told."""

    @abc.abstractmethod
    def invoke(self, pixels: np.ndarray) -> Outputs:
        """One call, on an input of exactly the right shape and type."""

    @abc.abstractmethod
    def profile(self, pixels: np.ndarray) -> list[OperatorTime]:
        """The time of each operator in one call."""

    def run(self, pixels: np.ndarray) -> Outputs:
        """The outputs for any number of images."""
        size = self.shape[0] or len(pixels)
        padded = np.resize(pixels, (len(pixels) + -len(pixels) % size, *pixels.shape[1:]))
        parts = [
            self.invoke(batch.astype(self.dtype))
            for batch in padded.reshape(-1, size, *pixels.shape[1:])
        ]
        return {name: np.concatenate([p[name] for p in parts])[: len(pixels)] for name in parts[0]}
