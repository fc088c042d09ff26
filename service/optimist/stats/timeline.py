"""Decisions and their rewards, grouped into cohorts by when the decisions were made.

Space is fixed, so cohorts merge as they age. They stay finest at both ends: the newest show which rewards are
still on their way, and the oldest are where the arms were compared most evenly.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optimist.arrays import Floats, Ints, padded
from optimist.stored import Stored

CAPACITY = 96
AFTER_MERGING = 60
FIRST_ROOM, ROOM_GROWTH = 6, 4  # wide tables take their rows as cohorts open, so that a young model is small

_PARTS = 5
_DECISIONS, _REWARDED, _SUMS, _SQUARES, _IMPORTED = range(_PARTS)


class Timeline(Stored):
    """Counts and sums, each as [cohorts, columns]."""

    STORED = {"size": "size", "starts": "_starts", "times": "_times", "counts": "_counts"}
    TRIMMED = ("counts",)

    def __init__(self) -> None:
        self.size = 0
        self._starts: Floats = np.zeros(CAPACITY)
        self._times: Floats = np.zeros(CAPACITY)  # the mean time of each cohort's decisions
        self._counts: Floats = np.zeros((FIRST_ROOM, _PARTS, 0))  # a column for each arm

    def restore(self, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        self._counts = self.with_room(self._counts)

    @property
    def times(self) -> Floats:
        """The mean time of each cohort's decisions."""
        return self._times[: self.size]

    @property
    def decisions(self) -> Floats:
        """How many decisions were made."""
        return self._counts[: self.size, _DECISIONS]

    @property
    def rewarded(self) -> Floats:
        """How many of them have had a reward."""
        return self._counts[: self.size, _REWARDED]

    @property
    def sums(self) -> Floats:
        """The sum of their rewards."""
        return self._counts[: self.size, _SUMS]

    @property
    def squares(self) -> Floats:
        """The sum of their rewards' squares."""
        return self._counts[: self.size, _SQUARES]

    @property
    def totals(self) -> Floats:
        """`decisions`, `rewarded`, `sums` and `squares`, as one view."""
        return self._counts[: self.size, :_IMPORTED].swapaxes(0, 1)

    @property
    def imported(self) -> Floats:
        """The imported decisions, which await no reward."""
        return self._counts[: self.size, _IMPORTED]

    @property
    def starts(self) -> Floats:
        """When each cohort opened."""
        return self._starts[: self.size]

    @property
    def is_full(self) -> bool:
        """Whether cohorts must be merged before another can open."""
        return self.size == CAPACITY

    def known_shares(self, arrived: Floats) -> Floats:
        """Return the share of outcomes that are known, given the chance that a reward has arrived.

        Both have a row for each cohort, and a column for each arm or one for all.
        """
        cells = self._counts[: self.size].reshape(-1, self._counts.shape[2] or 1)
        totals = (cells @ np.ones(cells.shape[1])).reshape(-1, _PARTS, 1).swapaxes(0, 1)
        known = np.maximum(totals[_IMPORTED] + arrived * (totals[_DECISIONS] - totals[_IMPORTED]), totals[_REWARDED])
        shares: Floats = (known + 1e-100) / (totals[_DECISIONS] + 1e-100)
        return shares

    def grow(self, arms: int) -> None:
        """Make room for that many columns."""
        self._counts = padded(self._counts, arms, axis=2)

    def cohorts_of(self, decided_at: Floats) -> Ints:
        """Return the cohort of a decision at each of these times."""
        return self._starts[1 : self.size].searchsorted(decided_at, "right")

    def open_cohort(self, at: float) -> None:
        """Start a new cohort. If it `is_full`, call `merge` first."""
        self._starts[self.size] = self._times[self.size] = at
        self.size += 1
        self._counts = self.with_room(self._counts)

    def with_room(self, table: Floats) -> Floats:
        """Return a table that has a row for each cohort: this one, or else a longer copy."""
        return (
            table if len(table) >= self.size else padded(table, min(max(ROOM_GROWTH * len(table), self.size), CAPACITY))
        )

    def add_decisions(self, columns: Ints, weights: Floats | None = None, *, are_imported: bool = False) -> Floats:
        """Add to the newest cohort, and return what each column got. Each decision counts as 1, or as its weight."""
        counts = self._counts[self.size - 1]
        added: Floats = np.bincount(columns, weights, counts.shape[1])  # type: ignore[assignment]
        counts[_DECISIONS] += added
        if are_imported:
            counts[_IMPORTED] += added
        return added

    def add_rewards(self, decided_at: Floats, columns: Ints, *amounts: Floats) -> None:
        """Add rewards to their decisions' cohorts. `amounts` go to `rewarded`, `sums` and `squares`."""
        width = self._counts.shape[2]
        places = self.cohorts_of(decided_at) * (_PARTS * width) + columns
        for part, amount in enumerate(amounts, _REWARDED):
            np.add.at(self._counts.reshape(-1)[part * width :], places, amount)

    def fade(self, factor: float) -> None:
        """Scale down every count and sum."""
        self._counts *= factor

    def scale_decisions(self, factors: Floats) -> None:
        """Multiply each column's decisions by a factor."""
        self._counts[:, [_DECISIONS, _IMPORTED]] *= factors

    def clear(self, columns: int | slice, cohorts: int = CAPACITY) -> None:
        """Discard some columns of that many of the oldest cohorts."""
        self._counts[:cohorts, :, columns] = 0

    def merge(self, sizes: Floats, boundaries: Ints | None = None) -> Ints:
        """Merge cohorts of those sizes that lie close on the scale ln(decisions before ÷ decisions after).

        A cohort among the `boundaries` is not merged with the one before it. Returns the first old cohort in each new
        one, for `merge_rows`.
        """
        kept = np.zeros(0, np.intp) if boundaries is None else boundaries
        sizes = sizes + 1e-9
        before = sizes.cumsum() - sizes / 2
        place = np.log((before + 1) / (sizes.sum() - before + 1))
        bins = (place - place[0]) * (AFTER_MERGING - 1 - len(kept)) // (place[-1] - place[0])
        firsts = np.union1d(np.flatnonzero(np.diff(bins, prepend=-1)), kept)
        self.size = len(firsts)
        ages = np.add.reduceat(sizes * (self._times[-1] - self._times), firsts) / np.add.reduceat(sizes, firsts)
        self._times[: self.size] = self._times[-1] - ages
        self._starts[: self.size] = self._starts[firsts]
        merge_rows(self._counts, firsts)
        return firsts


def merge_rows(table: Floats, firsts: Ints) -> None:
    """Merge the rows of a table that has one for each cohort, as `Timeline.merge` merged the cohorts."""
    table[: len(firsts)] = np.add.reduceat(table, firsts)
    table[len(firsts) :] = 0
