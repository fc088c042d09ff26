"""Features sent as a list of numbers, which are used as given."""

import struct

import numpy as np

from optimist.arrays import Floats


class ListEncoder:
    def __init__(self, size: int) -> None:
        self.size = size
        self._layout = struct.Struct(f"<{size}d")

    def pack(self, features: list[float]) -> bytes:
        return self._layout.pack(*features)

    def encode(self, packed: list[bytes]) -> Floats:
        return np.frombuffer(b"".join(packed), "<f8").reshape(len(packed), self.size)
