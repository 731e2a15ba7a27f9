"""Randomness that nobody can repeat, for differential privacy."""

import hashlib
import secrets

import numpy as np


class SecretSeeds:
    """256 bits from the operating system, which live in this process alone and are never stored.

    With a `test_key` the draws repeat, and protect nothing.
    """

    def __init__(self, test_key: int | None = None) -> None:
        self._key = secrets.token_bytes(32) if test_key is None else b"%d" % test_key

    def seed(self, *purpose: str | int) -> np.ndarray:
        """Eight 32-bit words, from which those of another `purpose` cannot be told."""
        digest = hashlib.blake2b(repr(purpose).encode(), key=self._key, digest_size=32).digest()
        return np.frombuffer(digest, np.uint32)

    def generator(self, *purpose: str | int) -> np.random.Generator:
        return np.random.default_rng(self.seed(*purpose))
