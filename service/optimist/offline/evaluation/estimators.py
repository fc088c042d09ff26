"""Off-policy estimates of a mean reward, kept as running sums.

With w the target's chance of the logged arm over the logged probability (Dudík, Langford and Li, 2011):

    IPS             mean of w r
    SNIPS           Σ w r / Σ w
    doubly robust   mean of (the model's reward for the target's choice) + w (r − the model's reward)
    replay          mean of r over the rows that pass rejection sampling (Li, Chu, Langford and Wang, 2011)
"""

import math
from dataclasses import dataclass

import numpy as np

from optimist.arrays import Bools, Floats

Z = 1.96


@dataclass(frozen=True, slots=True)
class Estimate:
    """An estimated mean reward, with a 95% interval for a log of fixed length."""

    value: float
    low: float
    high: float
    effective_rows: float


@dataclass(frozen=True, slots=True)
class RewardRange:
    """The least and the most that a row is taken to earn."""

    low: float
    high: float

    def estimate(self, value: float, error: float, largest_share: float, effective_rows: float) -> Estimate:
        """Put an interval around a weighted mean, in which one row has that share of the weight at most.

        Each side allows for one more such row at that end of the range, as Fay and Feuer's gamma interval (1997) does.
        So it holds with few rewards or none, and tends to the normal interval with many.
        """
        value = min(max(value, self.low), self.high)
        below, above = (_gamma_radius(error, largest_share * gap) for gap in (value - self.low, self.high - value))
        return Estimate(value, max(value - below, self.low), min(value + above, self.high), effective_rows)


def _gamma_radius(error: float, step: float) -> float:
    """Return how far the mean of a Poisson count of such steps may lie beyond it, by Wilson and Hilferty's formula."""
    if step <= 1e-6 * error or not step:
        return Z * error
    count = (error / step) ** 2 + 1
    return step * (count * (1 - 1 / (9 * count) + Z / (3 * math.sqrt(count))) ** 3 - count + 1)


class Mean:
    """A running mean, with its standard error."""

    def __init__(self) -> None:
        self.count, self.total, self._squares = 0, 0.0, 0.0

    def add(self, values: Floats) -> None:
        """Add values."""
        self.count += len(values)
        self.total += float(values.sum())
        self._squares += float(values @ values)

    @property
    def value(self) -> float:
        """The mean."""
        return self.total / self.count

    @property
    def error(self) -> float:
        """Its standard error."""
        return math.sqrt(max(self._squares / self.count - self.value**2, 0) / max(self.count - 1, 1))

    def estimate(self, rewards: RewardRange) -> Estimate:
        """Return it with its interval, if its values are unweighted rewards."""
        return rewards.estimate(self.value, self.error, 1 / self.count, self.count)


class Estimators:
    """The running sums behind the four estimates for one policy."""

    def __init__(self) -> None:
        self._ips, self._robust, self._replay = Mean(), Mean(), Mean()
        self._weights = self._largest_weight = 0.0
        self._squared: Floats = np.zeros(3)  # Σ w², Σ w² r, Σ w² r²

    def add(self, weights: Floats, rewards: Floats, for_target: Floats, for_logged: Floats, replayed: Bools) -> None:
        """Add rows. `for_target` and `for_logged` are the model's rewards, which must not depend on these rows."""
        self._ips.add(weights * rewards)
        self._robust.add(for_target + weights * (rewards - for_logged))
        self._replay.add(rewards[replayed])
        self._weights += float(weights.sum())
        self._largest_weight = float(weights.max(initial=self._largest_weight))
        self._squared += rewards ** np.arange(3)[:, None] @ weights**2

    @property
    def effective_rows(self) -> float:
        """How many unweighted rows would be as informative, by Kish's formula."""
        return float(self._weights**2 / max(self._squared[0], 1e-100))

    def estimates(self, rewards: RewardRange, least_rows: int) -> dict[str, Estimate | None]:
        """Return each estimate by its name. Replay gives none from fewer rows than that."""
        snips = self._ips.total / self._weights
        error = math.sqrt(max(float(self._squared @ [snips**2, -2 * snips, 1]), 0)) / self._weights
        share, rows = self._largest_weight / min(self._weights, self._ips.count), self.effective_rows
        return {
            "replay": self._replay.estimate(rewards) if self._replay.count >= least_rows else None,
            "ips": rewards.estimate(self._ips.value, self._ips.error, share, rows),
            "snips": rewards.estimate(snips, error, share, rows),
            "doubly_robust": rewards.estimate(self._robust.value, self._robust.error, share, rows),
        }
