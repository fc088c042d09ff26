"""Decisions and their rewards, grouped into cohorts by when the decisions were made.

Space is fixed, so cohorts merge as they age. They stay finest at both ends: the newest show which rewards are
still on their way, and the oldest are where the arms were compared most evenly.
"""

import numpy as np

from optimist.arrays import Floats, Ints, padded
from optimist.stored import Stored

CAPACITY = 96
AFTER_MERGING = 60

_PARTS = 5
_DECISIONS, _HEARD, _SUMS, _SQUARES, _PAST = range(_PARTS)


class Timeline(Stored):
    STORED = ("size", "_starts", "_times", "_counts", "_vectors")

    def __init__(self) -> None:
        self.size = 0
        self._starts: Floats = np.zeros(CAPACITY)
        self._times: Floats = np.zeros(CAPACITY)  # the mean time of each cohort's decisions
        self._counts: Floats = np.zeros((CAPACITY, _PARTS, 0))  # a column for each arm
        self._vectors: Floats = np.zeros((CAPACITY, 0, 0))  # Σ x over the decisions, by block of a linear model

    @property
    def times(self) -> Floats:
        return self._times[: self.size]

    @property
    def decisions(self) -> Floats:
        return self._counts[: self.size, _DECISIONS]

    @property
    def heard(self) -> Floats:
        return self._counts[: self.size, _HEARD]

    @property
    def sums(self) -> Floats:
        return self._counts[: self.size, _SUMS]

    @property
    def squares(self) -> Floats:
        return self._counts[: self.size, _SQUARES]

    @property
    def past(self) -> Floats:
        """The imported decisions, which await no reward."""
        return self._counts[: self.size, _PAST]

    def known_shares(self, arrived: Floats) -> Floats:
        """Of each cohort, the share whose outcome is known, given the chance that a reward would have arrived."""
        cells = self._counts[: self.size].reshape(-1, self._counts.shape[2] or 1)
        totals = (cells @ np.ones(cells.shape[1])).reshape(-1, _PARTS).T
        known = np.maximum(totals[_PAST] + arrived * (totals[_DECISIONS] - totals[_PAST]), totals[_HEARD])
        shares: Floats = known / (totals[_DECISIONS] + 1e-100)
        return shares

    @property
    def vectors(self) -> Floats:
        return self._vectors[: self.size]

    def grow(self, arms: int) -> None:
        self._counts = padded(self._counts, arms, axis=2)

    def reshape_vectors(self, shape: tuple[int, ...], places: Ints) -> None:
        """Make room for [blocks, dimensions]. Keep the first dimensions, at `places` among the new ones."""
        old, self._vectors = self._vectors, np.zeros((CAPACITY, *shape))
        self._vectors[:, : old.shape[1], places] = old[:, :, : len(places)]

    def cohorts_of(self, decided_at: Floats) -> Ints:
        return self._starts[1 : self.size].searchsorted(decided_at, "right")

    def open_cohort(self, at: float) -> None:
        """There must be room: see `make_room`."""
        self._starts[self.size] = self._times[self.size] = at
        self.size += 1

    def add_decisions(self, columns: Ints, past: Floats | None = None) -> Floats:
        """Add to the newest cohort, and return what each column got. `past` gives the counts of imported rows."""
        counts = self._counts[self.size - 1]
        added: Floats = np.bincount(columns, past, counts.shape[1])  # type: ignore[assignment]
        counts[_DECISIONS] += added
        if past is not None:
            counts[_PAST] += added
        return added

    def add_rewards(self, decided_at: Floats, columns: Ints, *amounts: Floats) -> None:
        """`amounts` are added to `heard`, `sums` and `squares`."""
        width = self._counts.shape[2]
        places = self.cohorts_of(decided_at) * (_PARTS * width) + columns
        for part, amount in enumerate(amounts, _HEARD):
            np.add.at(self._counts.reshape(-1)[part * width :], places, amount)

    def fade(self, factor: float) -> None:
        self._counts *= factor
        self._vectors *= factor

    def make_room(self) -> bool:
        """If full, merge cohorts that lie close on the scale ln(decisions before ÷ decisions after)."""
        if self.size < CAPACITY:
            return False
        sizes = self.decisions.sum(axis=1) + 1e-9
        before = sizes.cumsum() - sizes / 2
        place = np.log((before + 1) / (sizes.sum() - before + 1))
        bins = (place - place[0]) * (AFTER_MERGING - 1) // (place[-1] - place[0])
        firsts = np.flatnonzero(np.diff(bins, prepend=-1))
        self.size = len(firsts)
        ages = np.add.reduceat(sizes * (self._times[-1] - self._times), firsts) / np.add.reduceat(sizes, firsts)
        self._times[: self.size] = self._times[-1] - ages
        self._starts[: self.size] = self._starts[firsts]
        for array in (self._counts, self._vectors):
            array[: self.size] = np.add.reduceat(array, firsts)
            array[self.size :] = 0
        return True
