"""Shortens a vector that is too long for a model, by the random projection of Weinberger and others (2009)."""

import hashlib

import numpy as np

from optimist import limits
from optimist.arrays import Floats, padded

# These are part of the stored format, so they come from a hash and not from a random generator.
_SIGNS = np.frombuffer(hashlib.shake_128(b"signs").digest(limits.VECTOR_LENGTH), np.uint8) % 2 * 2.0 - 1


def projected(vectors: Floats, size: int) -> Floats:
    """Return rows as that many signed sums of their numbers, which keeps distances about the same."""
    rows, length = vectors.shape
    if size == length:
        return vectors
    sums: Floats = (
        padded(vectors * _SIGNS[:length], length + -length % size, axis=1).reshape(rows, -1, size).sum(axis=1)
    )
    return sums
