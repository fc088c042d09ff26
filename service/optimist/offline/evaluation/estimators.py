"""Off-policy estimates of a mean reward, kept as running sums.

With w the target's chance of the logged arm over the logged probability (Dudík, Langford and Li, 2011):

    IPS             mean of w r
    SNIPS           Σ w r / Σ w
    doubly robust   mean of (the model's reward for the target's choice) + w (r − the model's reward)
    replay          mean of r over the rows that pass rejection sampling (Li, Chu, Langford and Wang, 2011)

Where only some rows are rated, a policy's value is its mean over those that would be rated under it. The first and the
third are then divided by an estimate of that share, since it may differ from arm to arm.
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
    """A running Σ values / Σ weights, with its standard error by the delta method."""

    def __init__(self) -> None:
        self.count = 0
        self._sums: Floats = np.zeros(2)  # of the values and of the weights
        self._products: Floats = np.zeros((2, 2))

    def add(self, values: Floats, weights: Floats | float = 1.0) -> None:
        """Add values, each of which is weighted already."""
        pairs = np.array(np.broadcast_arrays(values, weights))
        self.count += len(values)
        self._sums += pairs.sum(axis=1)
        self._products += pairs @ pairs.T

    @property
    def weight(self) -> float:
        """The sum of the weights."""
        return float(self._sums[1])

    @property
    def effective_rows(self) -> float:
        """How many unweighted rows would be as informative, by Kish's formula."""
        return self.weight**2 / max(float(self._products[1, 1]), 1e-100)

    @property
    def value(self) -> float:
        """The mean."""
        return float(self._sums[0]) / self.weight

    @property
    def error(self) -> float:
        """Its standard error."""
        residual = np.array([1, -self.value])
        squares = max(float(residual @ self._products @ residual), 0)
        return math.sqrt(squares * self.count / max(self.count - 1, 1)) / abs(self.weight)

    def estimate(self, rewards: RewardRange) -> Estimate:
        """Return it with its interval, if its values are unweighted rewards."""
        return rewards.estimate(self.value, self.error, 1 / self.count, self.count)


class Estimators:
    """The running sums behind the four estimates for one policy."""

    def __init__(self, usual_share: float) -> None:
        """`usual_share` is that of the log's rows which are rated."""
        self._usual_share = usual_share
        self._weighted = {"ips": Mean(), "snips": Mean(), "doubly_robust": Mean()}
        self._replay = Mean()
        self._largest_weight = 0.0

    def add(self, weights: Floats, rewards: Floats, for_target: Floats, for_logged: Floats, replayed: Bools) -> None:
        """Add rows, whose reward is NaN if they are not rated.

        `for_target` and `for_logged` are the model's rewards, which must not depend on these rows.
        """
        is_rated, usual_share = ~np.isnan(rewards), self._usual_share
        earned, rated_share = weights * np.nan_to_num(rewards), usual_share + weights * (is_rated - usual_share)
        self._weighted["ips"].add(earned, rated_share)
        self._weighted["snips"].add(earned, weights * is_rated)
        self._weighted["doubly_robust"].add(earned + usual_share * (for_target - weights * for_logged), rated_share)
        self._replay.add(rewards[replayed & is_rated])
        self._largest_weight = float(weights.max(where=is_rated, initial=self._largest_weight))

    @property
    def effective_rows(self) -> float:
        """How many unweighted, rated rows would be as informative."""
        return self._weighted["snips"].effective_rows

    def estimates(self, rewards: RewardRange, least_rows: int) -> dict[str, Estimate | None]:
        """Return each estimate by its name. Replay gives none from fewer rows than that."""
        share = self._largest_weight / min(abs(mean.weight) for mean in self._weighted.values())
        return {"replay": self._replay.estimate(rewards) if self._replay.count >= least_rows else None} | {
            name: rewards.estimate(mean.value, mean.error, share, self.effective_rows)
            for name, mean in self._weighted.items()
        }
