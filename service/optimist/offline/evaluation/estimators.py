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


class Mean:
    """A running mean, with its standard error."""

    def __init__(self) -> None:
        self.count, self.total, self._squares = 0, 0.0, 0.0

    def add(self, values: Floats) -> None:
        self.count += len(values)
        self.total += float(values.sum())
        self._squares += float(values @ values)

    @property
    def value(self) -> float:
        return self.total / self.count

    @property
    def error(self) -> float:
        return math.sqrt(max(self._squares / self.count - self.value**2, 0) / max(self.count - 1, 1))

    def estimate(self, effective_rows: float) -> Estimate:
        return _around(self.value, self.error, effective_rows)


class Estimators:
    """The running sums behind the four estimates for one policy."""

    def __init__(self) -> None:
        self._ips, self._robust, self._replay = Mean(), Mean(), Mean()
        self._weights = 0.0
        self._squared: Floats = np.zeros(3)  # Σ w², Σ w² r, Σ w² r²

    def add(self, weights: Floats, rewards: Floats, for_target: Floats, for_logged: Floats, replayed: Bools) -> None:
        """Add rows. `for_target` and `for_logged` are the model's rewards, which must not depend on these rows."""
        self._ips.add(weights * rewards)
        self._robust.add(for_target + weights * (rewards - for_logged))
        self._replay.add(rewards[replayed])
        self._weights += float(weights.sum())
        self._squared += rewards ** np.arange(3)[:, None] @ weights**2

    @property
    def effective_rows(self) -> float:
        """Kish's: how many unweighted rows would be as informative."""
        return float(self._weights**2 / max(self._squared[0], 1e-100))

    def estimates(self, least_rows: int) -> dict[str, Estimate | None]:
        """Return each estimate by its name. Replay gives none from fewer rows than that."""
        snips = self._ips.total / self._weights
        error = math.sqrt(max(float(self._squared @ [snips**2, -2 * snips, 1]), 0)) / self._weights
        return {
            "replay": self._replay.estimate(self._replay.count) if self._replay.count >= least_rows else None,
            "ips": self._ips.estimate(self.effective_rows),
            "snips": _around(snips, error, self.effective_rows),
            "doubly_robust": self._robust.estimate(self.effective_rows),
        }


def _around(value: float, error: float, effective_rows: float) -> Estimate:
    return Estimate(value, value - Z * error, value + Z * error, effective_rows)
