"""Features sent as a list of numbers, which are used as given."""

import struct
from typing import Any

import numpy as np

from optimist.arrays import Floats
from optimist.stored import Stored


class ListEncoder(Stored):
    """Packs and encodes lists of a fixed length."""

    STORED = {}

    def __init__(self, size: int, field: str) -> None:
        self.size = size
        self.column_features = [f"{field}[{place}]" for place in range(size)]
        self._layout = struct.Struct(f"<{size}d")

    def pack(self, features: Any, action_id: str | None = None) -> bytes:
        """Return the bytes that the log keeps of a list."""
        return self._layout.pack(*features or ())

    def unpack(self, packed: bytes) -> list[float] | None:
        """Return the list that `pack` was given."""
        return list(self._layout.unpack(packed)) or None

    def encode(self, packed: list[bytes], as_of: Floats | None = None) -> Floats:
        """Return packed lists as the rows of an array."""
        return np.frombuffer(b"".join(packed), "<f8").reshape(len(packed), self.size)
