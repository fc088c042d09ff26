"""A hash table from 64-bit keys to rows of numbers, which looks up whole arrays at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optimist.arrays import Floats, Ints, padded
from optimist.stored import Arrays, Stored

Keys = NDArray[np.uint64]

SLOTS_A_ROW = 4


class Table(Stored):
    """Rows in the order of their insertion, under an index with linear probing.

    Row 0 stands for every key that is absent, and holds zeros. Keys must be well mixed, and not 0.
    """

    STORED = {"keys": "_keys", "values": "_values"}

    def __init__(self, columns: int) -> None:
        self._replace(np.zeros(1, np.uint64), np.zeros((1, columns)))

    @property
    def keys(self) -> Keys:
        """The key of each row."""
        return self._keys[: self.size]

    @property
    def values(self) -> Floats:
        """The rows, as a view."""
        return self._values[: self.size]

    def dump(self, prefix: str = "") -> Arrays:
        return {key: array[: self.size] for key, array in super().dump(prefix).items()}

    def restore(self, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        self._keys, self._values = self.keys, self.values
        super().restore(arrays, prefix)
        self._replace(self._keys, self._values)

    def find(self, keys: Keys) -> Ints:
        """Return each key's row, or 0."""
        slots = self._first_slots(keys)
        rows: Ints = self._index.take(slots)
        todo = ((self._keys.take(rows) != keys) & (rows != 0)).nonzero()[0]
        slots = slots[todo]
        while len(todo):
            slots += 1
            rows[todo] = found = self._index.take(slots, mode="wrap")
            is_other = (self._keys.take(found) != keys[todo]) & (found != 0)
            todo, slots = todo[is_other], slots[is_other]
        return rows

    def insert(self, keys: Keys) -> Ints:
        """Add rows of zeros for keys that are absent and may repeat. Returns each key's row."""
        new, places = np.unique(keys, return_inverse=True)
        first = self.size
        if first + len(new) > len(self._keys):
            self._replace(np.concatenate([self.keys, new]), padded(self.values, first + len(new)))
        else:
            self.size += len(new)
            self._keys[first : self.size] = new
            self._index_from(first)
        return first + places

    def keep(self, rows: Ints) -> None:
        """Drop every other row. These must be in order, and begin with row 0."""
        self._replace(self._keys[rows], self._values[rows])

    def _replace(self, keys: Keys, values: Floats) -> None:
        self.size, room = len(keys), 1 << len(keys).bit_length()
        self._keys, self._values = padded(keys, room), padded(values, room)
        self._index = np.zeros(SLOTS_A_ROW * room, np.intp)
        self._shift = np.uint64(65 - len(self._index).bit_length())
        self._index_from(1)

    def _first_slots(self, keys: Keys) -> Ints:
        slots: Ints = (keys >> self._shift).view(np.intp)
        return slots

    def _index_from(self, first: int) -> None:
        rows, slots = np.arange(first, self.size), self._first_slots(self._keys[first : self.size])
        while len(rows):
            is_free = self._index[slots] == 0
            self._index[slots[is_free]] = rows[is_free]
            is_left = self._index[slots] != rows
            rows, slots = rows[is_left], (slots[is_left] + 1) % len(self._index)
