"""Flattens statistics into named arrays, and back. The names are part of the storage format."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


class Stored:
    """State that is saved by naming its attributes: arrays, scalars, or further `Stored` parts."""

    STORED: ClassVar[tuple[str, ...]]

    def dump(self, prefix: str = "") -> Arrays:
        arrays: Arrays = {}
        for name in self.STORED:
            value = getattr(self, name)
            if isinstance(value, Stored):
                arrays |= value.dump(f"{prefix}{name}.")
            elif value is not None:
                arrays[prefix + name] = np.asarray(value)
        return arrays

    def restore(self, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        """Take on dumped state. The object must have been built for the same experiment definition."""
        for name in self.STORED:
            value = getattr(self, name)
            if isinstance(value, Stored):
                value.restore(arrays, f"{prefix}{name}.")
            elif value is not None:
                array = arrays[prefix + name]
                setattr(self, name, array if array.ndim else array.item())
