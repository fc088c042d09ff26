"""Saves statistics as named arrays, and loads them again."""

from collections.abc import Mapping
from typing import Any, ClassVar

import msgpack
import numpy as np
from numpy.typing import NDArray

from optimist.arrays import padded

Arrays = dict[str, NDArray[Any]]


class Stored:
    """State that is saved in a snapshot.

    `STORED` maps each key of the stored format to the attribute that holds it, so attributes can be renamed freely.
    A value is an array, a number, a nested `Stored`, or a list or dictionary of immutable values, which is saved as
    MessagePack. A key that a snapshot lacks keeps its initial value, so a new one needs no migration.
    """

    STORED: ClassVar[dict[str, str]]
    TRIMMED: ClassVar[tuple[str, ...]] = ()  # the keys of arrays whose last rows of zeros are left out

    def dump(self, prefix: str = "") -> Arrays:
        """Return the state by key. The keys of a nested part follow its own key and a dot."""
        arrays: Arrays = {}
        for key, attribute in self.STORED.items():
            value = getattr(self, attribute)
            if isinstance(value, Stored):
                arrays |= value.dump(f"{prefix}{key}.")
            elif isinstance(value, list | dict):
                arrays[prefix + key] = np.frombuffer(msgpack.packb(value), np.uint8)
            elif key in self.TRIMMED:
                used = np.flatnonzero(value.reshape(len(value), -1).any(axis=1))
                arrays[prefix + key] = value[: used.max(initial=-1) + 1]
            elif value is not None:
                arrays[prefix + key] = np.asarray(value)
        return arrays

    def restore(self, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        """Load dumped state into an object that was built for the same experiment definition."""
        for key, attribute in self.STORED.items():
            value, array = getattr(self, attribute), arrays.get(prefix + key)
            if isinstance(value, Stored):
                value.restore(arrays, f"{prefix}{key}.")
            elif array is None:
                continue
            elif isinstance(value, list | dict):
                unpacked = msgpack.unpackb(array.tobytes(), use_list=False, strict_map_key=False)
                setattr(self, attribute, type(value)(unpacked))
            elif key in self.TRIMMED:
                setattr(self, attribute, padded(array, max(len(array), len(value))))
            else:
                setattr(self, attribute, array if array.ndim else array.item())
