"""Confidence sequences: intervals that hold at all times at once, so that peeking costs nothing.

They use Robbins' normal-mixture boundary (Howard, Ramdas, McAuliffe and Sekhon, 2021) with estimated variances.
"""

from typing import NamedTuple

import numpy as np

from optimist.arrays import Floats

# The boundary is tightest for a variance of some ten times this many rewards, and never lets a few decide.
MIXING_REWARDS = 10


class Outcomes(NamedTuple):
    """The count, sum and sum of squares of the rewards, each as [cohorts, groups]."""

    counts: Floats
    sums: Floats
    squares: Floats

    def of(self, group: int) -> "Outcomes":
        """Return one group's outcomes."""
        return Outcomes(*(part[:, group : group + 1] for part in self))

    def variances(self) -> Floats:
        """Return the variance of one reward in each group, over all cohorts."""
        counts, sums, squares = (part.sum(axis=0) for part in self)
        variances: Floats = (squares - sums**2 / np.maximum(counts, 1)).clip(0) / np.maximum(counts - 1, 1)
        return variances


class Intervals(NamedTuple):
    """A confidence interval for each group."""

    value: Floats
    radius: Floats  # infinite where there is nothing to go by


def boundary(variance: Floats, size: float, alpha: float) -> Floats:
    """Return how far a sum with this variance,
    of rewards of this size, strays at any time with chance at most `alpha`.
    """
    mixing = MIXING_REWARDS * size**2
    bound: Floats = np.sqrt((variance + mixing) * np.log((variance + mixing) / (mixing * alpha**2)))
    return bound


def means(outcomes: Outcomes, size: float, alpha: float) -> Intervals:
    """Return each group's average over the times when it was served."""
    counts = outcomes.counts.sum(axis=0)
    return _ratio(outcomes.sums.sum(axis=0), boundary(counts * outcomes.variances(), size, alpha), counts)


def differences(groups: Outcomes, other: Outcomes, size: float, alpha: float) -> Intervals:
    """Return how much more each group earns than `other`, comparing only decisions of the same cohort.

    Those share a baseline and have waited equally long for their rewards, so drift and delay cancel.
    """
    counts, sums = groups.counts + other.counts, groups.sums + other.sums
    divisor = np.maximum(counts, 1)
    weights = groups.counts * other.counts / divisor
    excess = (groups.sums * other.counts - other.sums * groups.counts) / divisor  # the weight times the difference
    total = weights.sum(axis=0)

    # The largest of three variances: if the groups are alike, if each has its own, and as the cohorts disagree.
    # The last covers what changes within a cohort, where a policy serves arms in runs.
    pooled = (groups.squares + other.squares - sums**2 / divisor).clip(0) / np.maximum(counts - 1, 1)
    separate = (other.counts * groups.variances() + groups.counts * other.variances()) / divisor
    scatter = (excess - weights * excess.sum(axis=0) / np.maximum(total, 1e-9)) ** 2
    variance = np.max([(weights * pooled).sum(axis=0), (weights * separate).sum(axis=0), scatter.sum(axis=0)], axis=0)
    return _ratio(excess.sum(axis=0), boundary(variance, size, alpha), total)


def _ratio(sums: Floats, radii: Floats, weights: Floats) -> Intervals:
    divisor = np.maximum(weights, 1e-9)
    return Intervals(sums / divisor, np.where(weights > 0, radii / divisor, np.inf))
