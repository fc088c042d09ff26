"""Names for the array types used throughout, and the one way that they grow."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]


def padded[Scalar: np.generic](array: NDArray[Scalar], size: int, axis: int = 0) -> NDArray[Scalar]:
    """Return `array` with zeros appended along `axis`, up to `size`."""
    if array.shape[axis] == size:
        return array
    grown = np.zeros((*array.shape[:axis], size, *array.shape[axis + 1 :]), array.dtype)
    grown[tuple(map(slice, array.shape))] = array
    return grown


def summed_by(groups: Ints, rows: Floats, count: int) -> Floats:
    """Return the sum of the rows in each of `count` groups. For a few groups this is far quicker than `np.add.at`."""
    if count > 64:
        sums: Floats = np.zeros((count, rows.shape[1]))
        np.add.at(sums, groups, rows)
    else:
        sums = (np.arange(count)[:, None] == groups).astype(float) @ rows
    return sums


def rearranged(array: Floats, sources: Ints, new: float = 0.0) -> Floats:
    """Return the entries of the last axis that `sources` lists, with `new` wherever that has −1."""
    if not array.shape[-1]:
        return np.full((*array.shape[:-1], len(sources)), new)
    return np.where(sources >= 0, array[..., sources], new)
