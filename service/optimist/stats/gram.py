"""Σ = Λ + Σ xxᵀ and its inverse, for several independent blocks at once."""

import copy
from functools import lru_cache

import numpy as np

from optimist.arrays import Floats, Ints, padded, rearranged
from optimist.stored import Stored

# An update loses digits in proportion to the leverage xᵀΣ⁻¹x that it removes. A block's `rounding_error` adds that
# up, plus 1 a row, and past this much its inverse is rebuilt from Σ.
MAX_ROUNDING_ERROR = 4_096.0

# In one update, which pads every block to the rows of the busiest.
MAX_ROWS = 256

# Next to a diagonal entry this many times its size, a penalty is lost to rounding and Σ could turn singular.
MAX_CONDITION = 1e12


class Gram(Stored):
    """The Gram matrix of each block, with its ridge penalty and its inverse."""

    STORED = {"outer": "outer", "inverse": "inverse", "penalty": "penalty", "rounding_error": "rounding_error"}

    def __init__(self, blocks: int, penalty: Floats) -> None:
        size = len(penalty)
        self.penalty = penalty  # [d], the diagonal of Λ
        self.outer: Floats = np.zeros((blocks, size, size))  # Σ xxᵀ, apart from Λ so that either can change
        self.inverse: Floats = np.tile(np.diag(1 / penalty), (blocks, 1, 1))
        self.rounding_error: Floats = np.zeros(blocks)

    @property
    def sigma(self) -> Floats:
        """Σ for each block."""
        return self.outer + np.diag(self.penalty)

    def fork(self) -> Gram:
        """Return a copy that can take more rows without touching this one."""
        fork = copy.copy(self)
        fork.outer, fork.inverse, fork.rounding_error = (
            self.outer.copy(),
            self.inverse.copy(),
            self.rounding_error.copy(),
        )
        return fork

    def grow(self, blocks: int) -> None:
        """Make room for that many blocks."""
        known = len(self.rounding_error)
        self.outer, self.inverse = padded(self.outer, blocks), padded(self.inverse, blocks)
        self.rounding_error = padded(self.rounding_error, blocks)
        self.inverse[known:] = np.diag(1 / self.penalty)

    def rearrange(self, sources: Ints) -> None:
        """Keep the dimensions that `sources` lists. Each −1 is a new one, which every row so far had 0 in."""
        self.outer = np.ascontiguousarray(rearranged(rearranged(self.outer, sources).mT, sources))
        self.inverse = np.empty_like(self.outer)
        self.set_penalty(
            rearranged(self.penalty, sources, float(np.median(self.penalty)) if len(self.penalty) else 1.0)
        )

    def fade(self, factor: float) -> None:
        """Scale down the evidence, but not Λ. A feature that is never seen again thus returns to its prior."""
        self.outer *= factor
        self.set_penalty(self.penalty)

    def scale(self, block: int, factor: float) -> None:
        """Scale down one block's rows."""
        self.outer[block] *= factor
        self._rebuild(np.array([block]))

    def set_penalty(self, penalty: Floats) -> None:
        """Replace Λ, and rebuild the inverses."""
        self.penalty = penalty
        if self.outer.trace(axis1=1, axis2=2).any():
            self._rebuild(np.arange(len(self.rounding_error)))
        else:  # so that a new model is quick to make, however wide
            self.inverse[:] = np.diag(1 / penalty)

    def add(self, blocks: Ints, vectors: Floats) -> None:
        """Add xxᵀ to the block of each row, updating the inverse by the block form of Sherman–Morrison:

        Σ⁻¹ ← Σ⁻¹ − (XΣ⁻¹)ᵀ (I + XΣ⁻¹Xᵀ)⁻¹ (XΣ⁻¹)
        """
        for start in range(0, len(blocks), MAX_ROWS):
            self._add(*_stacked(blocks[start : start + MAX_ROWS], vectors[start : start + MAX_ROWS]))

    def leverage(self, vectors: Floats) -> Floats:
        """Return xᵀΣ⁻¹x for every row and block: [rows, d] to [rows, blocks]."""
        rows, dimensions = vectors.shape
        projected = vectors.dot(self.inverse.reshape(-1, dimensions).T).reshape(rows, -1, dimensions)
        products: Floats = np.vecdot(projected, vectors[:, None])
        return np.maximum(products, 0.0)

    def inverse_root(self) -> Floats:
        """Return a matrix R with RRᵀ = Σ⁻¹, for the first block."""
        root: Floats = self.inverse[0] @ np.linalg.cholesky(self._guarded_sigma(np.zeros(1, np.intp))[0])
        return root

    def information(self) -> Floats:
        """Return ln(det Σ / det Λ) for each block."""
        gain: Floats = -np.linalg.slogdet(self.inverse).logabsdet - np.log(self.penalty).sum()
        return np.maximum(gain, 0)

    def _add(self, blocks: Ints, stack: Floats) -> None:
        # Where the blocks are neighbours, a slice updates them in place, at a third of the cost.
        first, last = blocks.item(0), blocks.item(-1)
        where = slice(first, last + 1) if last - first + 1 == len(blocks) else blocks
        columns = np.ascontiguousarray(stack.mT)  # [blocks, d, rows]
        self.outer[where] += columns @ stack
        _, dimensions, rows = columns.shape
        if rows < dimensions:  # or else inverting Σ itself is the smaller job
            projected = self.inverse[where] @ columns
            inner = stack @ projected + _identity(rows)
            self.rounding_error[where] += np.abs(inner.trace(axis1=1, axis2=2))
            if self.rounding_error.max() <= MAX_ROUNDING_ERROR:
                self.inverse[where] -= projected @ (np.linalg.inv(inner) @ projected.mT)
                return
        self._rebuild(blocks)

    def _guarded_sigma(self, blocks: Ints) -> Floats:
        sigma = self.outer[blocks]
        diagonal = np.einsum("kii->ki", sigma)  # a view
        diagonal += np.maximum(self.penalty, diagonal / MAX_CONDITION)
        return sigma

    def _rebuild(self, blocks: Ints) -> None:
        inverse = np.linalg.inv(self._guarded_sigma(blocks))
        self.inverse[blocks] = (inverse + inverse.mT) / 2
        self.rounding_error[blocks] = 0


def _stacked(blocks: Ints, vectors: Floats) -> tuple[Ints, Floats]:
    """Group rows by block, as [blocks, rows, d]. The zero rows that pad a group change nothing."""
    rows: dict[int, list[int]] = {}
    for row, block in enumerate(blocks.tolist()):
        rows.setdefault(block, []).append(row)
    depth = max(map(len, rows.values()))
    used, layout = sorted(rows), []
    for block in used:
        layout += rows[block] + [-1] * (depth - len(rows[block]))
    stack = np.concatenate([vectors, np.zeros((1, vectors.shape[1]))]).take(layout, axis=0)
    return np.array(used), stack.reshape(len(used), depth, -1)


@lru_cache(64)
def _identity(size: int) -> Floats:
    return np.eye(size)
