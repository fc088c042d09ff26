"""Features sent as a list of numbers, which are used as given."""

import struct
from functools import lru_cache
from typing import Any

import numpy as np

from optimist import limits
from optimist.arrays import Floats
from optimist.features.projection import projected
from optimist.features.rows import single_floats
from optimist.features.vocabulary import Column
from optimist.stored import Stored


class ListEncoder(Stored):
    """Packs and encodes lists of a fixed length. A list that is left out counts as zeros."""

    STORED = {}

    def __init__(self, length: int, size: int | None, field: str) -> None:
        """`size` is how many columns it is projected to, if it is too long to be used as given."""
        self.length, self.size = length, size or length
        self.columns, self.column_features = _columns(length, size, field)
        self.vector_columns = self.columns[:1]
        self._type = "d" if length <= limits.DIMENSIONS else "f"
        self._layout, self._dtype = struct.Struct(f"<{length}{self._type}"), np.dtype(f"<{self._type}")

    def pack(self, features: Any, action_id: str | None = None) -> bytes:
        """Return the bytes that the log keeps of a list."""
        return self._layout.pack(*features) if features else b""

    def unpack(self, packed: bytes) -> list[float] | None:
        """Return the list that `pack` was given."""
        return (list(self._layout.unpack(packed)) if self._type == "d" else single_floats(packed)) if packed else None

    def encode(self, packed: list[bytes], as_of: Floats | None = None) -> Floats:
        """Return packed lists as the rows of an array."""
        return projected(self.whole(packed), self.size)

    def whole(self, packed: list[bytes], column: Column | None = None) -> Floats:
        """Return packed lists at their full length."""
        joined = b"".join(packed)
        if len(joined) < len(packed) * self._layout.size:
            joined = b"".join([each or bytes(self._layout.size) for each in packed])
        return np.ndarray((len(packed), self.length), self._dtype, joined).astype(float, copy=False)


@lru_cache(64)
def _columns(length: int, size: int | None, field: str) -> tuple[list[Column], list[str]]:
    """Return a list's columns, and the feature that each stands for."""
    columns = [Column(field, 0.0, length=length, place=place) for place in range(size or length)]
    return columns, [field if size else column.name for column in columns]
