"""How long each arm's rewards take, learned from those that have come.

Counting only the delays seen so far would make them look short, since the long ones have yet to end.
So each band of delay is measured against the decisions that are old enough to have passed through it.
"""

import numpy as np

from optimist.arrays import Floats, Ints, padded
from optimist.stored import Stored

EDGES = np.concatenate([[0], 1e-3 * 2 ** (np.arange(78) / 2)])  # seconds: from a millisecond to over ten years
BANDS = len(EDGES) - 1

# How many rewards' worth of the pooled delays an arm starts with. That falls to the lesser figure as its own differ.
POOLED_REWARDS, MIN_POOLED_REWARDS = 300.0, 0.2


def band_of(delays: Floats) -> Ints:
    """Return the band that each delay lies in."""
    return EDGES[1:-1].searchsorted(delays)


def passed_shares(ages: Floats, edges: Floats) -> Floats:
    """Return how much of each band a decision of each age has passed through, as [bands, ages]."""
    shares: Floats = np.clip((ages - edges[:-1, None]) / np.diff(edges)[:, None], 0, 1)
    return shares


def prompt_s(window_s: float) -> float:
    """Return the delay up to which a reward counts as immediate. Correcting for mere jitter only adds noise."""
    return min(0.5, window_s / 10)


class Delays(Stored):
    """The distribution of the time from a decision to its reward: for each arm, shrunk toward that of all arms."""

    STORED = {"counts": "_counts", "longest": "longest", "ages": "_ages", "pooled": "_pooled", "arrived": "_arrived"}
    TRIMMED = ("counts",)

    def __init__(self) -> None:
        self._counts: Floats = np.zeros((BANDS, 0))
        self.longest = 1e-6  # of any reward, in seconds
        # The share of the rewards that have come by each of these ages. Until some come late, all come at once.
        self._ages: Floats = np.zeros(1)
        self._pooled: Floats = np.ones(1)
        self._arrived: Floats = np.ones((1, 0))  # [ages, arms]

    @property
    def are_prompt(self) -> bool:
        """Whether all rewards so far have come at once."""
        return len(self._ages) == 1

    def grow(self, arms: int) -> None:
        """Make room for that many arms. New ones start with the pooled delays."""
        known = self._counts.shape[1]
        self._counts, self._arrived = padded(self._counts, arms, axis=1), padded(self._arrived, arms, axis=1)
        self._arrived[:, known:] = self._pooled[:, None]

    def clear(self, slot: int) -> None:
        """Discard one arm's delays."""
        self._counts[:, slot], self._arrived[:, slot] = 0, self._pooled

    def add(self, slots: Ints, delays: Floats, weights: Floats) -> None:
        """Count rewards that took that long."""
        np.add.at(self._counts, (band_of(delays), slots), weights)
        self.longest = float(delays.max(where=weights > 0, initial=self.longest))

    def fade(self, factor: float, slots: int | slice = slice(None)) -> None:
        """Scale down what has been counted."""
        self._counts[:, slots] *= factor

    def fit(self, ages: Floats, sizes: Floats, window_s: float) -> None:
        """Refresh the estimate, given the age of every cohort and its [cohorts, arms] decisions."""
        rewards = self._counts.sum()
        if rewards <= 1e-9 or self.longest <= prompt_s(window_s):
            return
        # Nothing is known of delays longer than any seen, so the last band ends there.
        self._ages = edges = np.append(EDGES[:-1][EDGES[:-1] < self.longest], self.longest)
        exposed = passed_shares(ages, edges) @ sizes  # [bands, arms]
        counts = self._counts[: len(exposed)]
        # One reward in a band that few decisions have reached says little, so each starts with some unrewarded ones.
        rates = counts.sum(axis=1) / (exposed.sum(axis=1) + sizes.sum() / (rewards + 10) + 1e-100)
        self._pooled = _cumulative(rates)
        self._arrived = _cumulative(_shrunk_rates(counts, exposed, rates))

    def quantile(self, share: float) -> float:
        """Return a delay within which that share of the rewards so far has come, however short it is."""
        counts = self._counts.sum(axis=1).cumsum()
        return min(EDGES.item(1 + int(counts.searchsorted(share * counts[-1]))), self.longest)

    def as_exponential(self) -> tuple[float, float]:
        """Return the share of the rewards that come late, and their mean delay, were it exponential."""
        if self.are_prompt:
            return 0.0, 1e-9
        shares, delays = np.diff(self._pooled), (self._ages[1:] + self._ages[:-1]) / 2
        mean = max(float(shares @ delays), 1e-9)
        late = min(2 * mean**2 / max(float(shares @ delays**2), 1e-18), 1.0)
        return late, mean / late

    def pooled_by(self, ages: Floats) -> Floats:
        """Return the chance that a reward of any arm has come by each age, given that it comes at all."""
        return np.interp(ages, self._ages, self._pooled)

    def arrived_by(self, ages: Floats) -> Floats:
        """Return the same for each arm, as [ages, arms]."""
        place = np.interp(ages, self._ages, np.arange(float(len(self._ages))))
        below = np.minimum(place.astype(np.intp), len(self._ages) - 2)
        lower = self._arrived[below]
        arrived: Floats = lower + (place - below)[:, None] * (self._arrived[below + 1] - lower)
        return arrived


def _shrunk_rates(counts: Floats, exposed: Floats, pooled_rates: Floats) -> Floats:
    """Return each arm's rate of rewards in each band, under a gamma prior with the pooled shape.

    The prior weakens with the Kolmogorov–Smirnov distance between an arm's delays and those that the shape predicts.
    """
    rewards, shape = counts.sum(axis=0), pooled_rates[:, None] / pooled_rates.sum()
    expected = shape * exposed
    distance = abs(_cumulative(counts) - _cumulative(expected)).max(axis=0)
    prior = MIN_POOLED_REWARDS + POOLED_REWARDS * np.exp(-2 * rewards * distance**2)
    level = (rewards + 1) / (expected.sum(axis=0) + 1 / pooled_rates.sum())
    rates: Floats = (counts + prior * shape) / (exposed + prior / level)
    return rates


def _cumulative(amounts: Floats) -> Floats:
    """Return the share of each column's total that lies before each edge of the bands."""
    sums = np.concatenate([np.zeros_like(amounts[:1]), amounts.cumsum(axis=0)])
    shares: Floats = sums / np.maximum(sums[-1], 1e-100)
    return shares
