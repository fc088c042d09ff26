"""How long rewards take, learned from those that have come.

Counting only the delays seen so far would make them look short, since the long ones have yet to end.
So each band of delay is measured against the decisions that are old enough to have passed through it.
"""

import numpy as np

from optimist.arrays import Floats
from optimist.stored import Stored

EDGES = np.concatenate([[0], 1e-3 * 2 ** (np.arange(78) / 2)])  # seconds: from a millisecond to over ten years

# Delays shorter than this are the network's jitter, and correcting for them would only add noise.
PROMPT_S = 0.5


class Delays(Stored):
    """The distribution of the time from a decision to its reward."""

    STORED = {"counts": "_counts", "longest": "_longest", "ages": "_ages", "arrived": "_arrived"}

    def __init__(self) -> None:
        self._counts: Floats = np.zeros(len(EDGES) - 1)
        self._longest = 1e-6
        self._ages: Floats = np.zeros(1)
        self._arrived: Floats = np.ones(1)  # until rewards come late, silence is taken at its word

    def add(self, delays: Floats, weights: Floats) -> None:
        """Count rewards that took that long."""
        np.add.at(self._counts, EDGES[1:-1].searchsorted(delays), weights)
        self._longest = float(delays.max(where=weights > 0, initial=self._longest))

    def fade(self, factor: float) -> None:
        """Scale down what has been counted."""
        self._counts *= factor

    def fit(self, ages: Floats, sizes: Floats) -> None:
        """Refresh the estimate, given the age and size of every cohort of decisions."""
        rewards = self._counts.sum()
        if rewards > 1e-9 and self._longest > PROMPT_S:
            # Nothing is known of delays longer than any seen, so the last band ends there.
            self._ages = edges = np.append(EDGES[:-1][EDGES[:-1] < self._longest], self._longest)
            exposed = sizes @ np.clip((ages[:, None] - edges[:-1]) / np.diff(edges), 0, 1)
            # One reward in a band that few decisions have reached says little, so each starts with some silence.
            rates = self._counts[: len(exposed)] / (exposed + sizes.sum() / (rewards + 10))
            self._arrived = np.concatenate([[0], rates.cumsum() / rates.sum()])

    def within(self, share: float) -> float:
        """Return the delay within which that share of the rewards comes."""
        return float(np.interp(share, self._arrived, self._ages))

    def arrived_by(self, ages: Floats) -> Floats:
        """Return the chance that a reward has come by this age, given that it comes at all."""
        return np.interp(ages, self._ages, self._arrived)
