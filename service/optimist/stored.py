"""Flattens statistics into named arrays, and back. The names are part of the storage format."""

from collections.abc import Mapping
from typing import Any, ClassVar

import msgpack
import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


class Stored:
    """State that is saved by naming its attributes.

    Each is an array, a number, a further `Stored` part, or a list or dictionary of immutable values,
    which is kept as the bytes of its MessagePack form.
    """

    STORED: ClassVar[tuple[str, ...]]

    def dump(self, prefix: str = "") -> Arrays:
        arrays: Arrays = {}
        for name in self.STORED:
            value = getattr(self, name)
            if isinstance(value, Stored):
                arrays |= value.dump(f"{prefix}{name}.")
            elif isinstance(value, list | dict):
                arrays[prefix + name] = np.frombuffer(msgpack.packb(value), np.uint8)
            elif value is not None:
                arrays[prefix + name] = np.asarray(value)
        return arrays

    def restore(self, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        """Take on dumped state. The object must have been built for the same experiment definition."""
        for name in self.STORED:
            value = getattr(self, name)
            if isinstance(value, Stored):
                value.restore(arrays, f"{prefix}{name}.")
            elif isinstance(value, list | dict):
                unpacked = msgpack.unpackb(arrays[prefix + name].tobytes(), use_list=False, strict_map_key=False)
                setattr(self, name, type(value)(unpacked))
            elif value is not None:
                array = arrays[prefix + name]
                setattr(self, name, array if array.ndim else array.item())
