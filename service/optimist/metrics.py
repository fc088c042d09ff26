"""Counts of how a replica is doing, right however many workers it has, and at no cost to a request.

Each worker counts into its own memory-mapped file, and whichever one is scraped adds up all of them.
A dead worker's file stays, so totals never fall. The folder goes when the replica stops.
"""

import mmap
import os
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

STATUSES = (400, 401, 403, 404, 405, 409, 410, 412, 413, 415, 422, 429, 500, 503)

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0)
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)
_CELLS = 1024


class Histogram:
    """A count for each bound, one for the rest, and the sum of all values."""

    def __init__(self, cells: memoryview[float], bounds: Sequence[float]) -> None:
        self.cells, self.bounds = cells, bounds

    def observe(self, value: float) -> None:
        """Count one value."""
        cells = self.cells
        cells[bisect_left(self.bounds, value)] += 1
        cells[-1] += value


class Counter:
    """A count that only rises."""

    def __init__(self, cells: memoryview[float]) -> None:
        self.cells = cells

    def add(self, amount: int = 1) -> None:
        """Add to the count."""
        self.cells[0] += amount


class ReplicaMetrics:
    """The histograms and counters of one worker, or the sum of all of a replica's workers."""

    def __init__(self, cells: memoryview[float], routes: Sequence[str]) -> None:
        self._free = cells
        self.latency = {route: self._histogram(_SECONDS) for route in routes}
        self.errors = {(route, status): Counter(self._take(1)) for route in routes for status in STATUSES}
        self.fallbacks = Counter(self._take(1))
        self.batch_size = self._histogram(_SIZES)
        self.model_lag = self._histogram((0.0, *_SECONDS))

    @classmethod
    def of_this_worker(cls, folder: Path, routes: Sequence[str]) -> Self:
        """Return metrics that count into this worker's own file."""
        with (folder / f"{os.getpid()}.metrics").open("a+b") as file:
            file.truncate(8 * _CELLS)
            return cls(memoryview(mmap.mmap(file.fileno(), 0)).cast("d"), routes)

    @classmethod
    def of_all_workers(cls, folder: Path, routes: Sequence[str]) -> Self:
        """Return the sum of every worker's file."""
        total = np.zeros(_CELLS)
        for path in folder.glob("*.metrics"):
            cells = np.fromfile(path)
            total[: len(cells)] += cells
        return cls(memoryview(total.tobytes()).cast("d"), routes)

    def _histogram(self, bounds: Sequence[float]) -> Histogram:
        return Histogram(self._take(len(bounds) + 2), bounds)

    def _take(self, count: int) -> memoryview[float]:
        taken, self._free = self._free[:count], self._free[count:]
        return taken
