"""Confidence sequences: intervals that hold at all times at once, so that peeking costs nothing.

They use Robbins' normal-mixture boundary (Howard, Ramdas, McAuliffe and Sekhon, 2021) with estimated variances.
Trials are compared only within a stratum: a run of cohorts in which the groups are alike but for their arm.
"""

from typing import NamedTuple

import numpy as np

from optimist.arrays import Floats, Ints

# The boundary is tightest for a variance of some ten times this many rewards, and never lets a few decide.
MIXING_REWARDS = 10

# Rewards that are still due may add up to this many times their estimate, plus this many standard errors.
PENDING_MARGIN, PENDING_ERRORS = 2.0, 3.0

UNBOUNDED = 1e100  # stands for infinity in sums that may be given a weight of 0


class Outcomes(NamedTuple):
    """Sums over trials, each as [strata, groups]."""

    counts: Floats
    sums: Floats
    squares: Floats
    pending: Floats  # the rewards that are expected still to come
    pending_errors: Floats  # the standard errors of those
    may_rise: Floats  # what rewards could add that come later than any seen so far
    may_fall: Floats

    @classmethod
    def final(cls, counts: Floats, sums: Floats, squares: Floats) -> Outcomes:
        """Return outcomes to which nothing more will be added."""
        none = np.zeros_like(counts)
        return cls(counts, sums, squares, none, none, none, none)

    def of(self, group: int) -> Outcomes:
        """Return one group's outcomes."""
        return Outcomes(*(part[:, group : group + 1] for part in self))

    def joined(self, firsts: Ints) -> Outcomes:
        """Add up runs of rows, given the first of each."""
        return Outcomes(*(np.add.reduceat(part, firsts) for part in self))

    def variances(self) -> Floats:
        """Return the variance of one trial in each group, over all strata."""
        counts, sums, squares = (part.sum(axis=0) for part in (self.counts, self.sums, self.squares))
        variances: Floats = (squares - sums**2 / np.maximum(counts, 1e-9)).clip(0) / np.maximum(counts - 1, 1)
        return variances

    def averaged(self, weights: Floats) -> Outcomes:
        """Return the value for one trial in each group, averaged over the strata with those weights."""
        factors = weights / np.maximum(self.counts, 1e-100) / np.maximum(weights.sum(axis=0), 1e-100)
        return Outcomes(*((factors * (self.counts > 0) * part).sum(axis=0) for part in self))


class Intervals(NamedTuple):
    """An estimate for each group, with how far below and above it the truth may lie."""

    value: Floats
    below: Floats
    above: Floats
    effective_trials: Floats  # how many plain trials would say as much. 0 where there is nothing to go by


def boundary(variance: Floats, size: float, alpha: float) -> Floats:
    """Return how far a sum with this variance, of rewards of this size, ever strays with chance at most `alpha`."""
    mixing = MIXING_REWARDS * size**2
    bound: Floats = np.sqrt((variance + mixing) * np.log((variance + mixing) / (mixing * alpha**2)))
    return bound


def means(outcomes: Outcomes, weights: Floats, size: float, alpha: float) -> Intervals:
    """Return each group's mean, with those weights on the strata. A group that is missing from one has none."""
    shares = weights[:, None] / max(weights.sum(), 1e-100)
    is_covered = ((outcomes.counts > 0) | (shares == 0)).all(axis=0) & weights.any()
    trials = is_covered / np.maximum((shares**2 / np.maximum(outcomes.counts, 1e-100)).sum(axis=0), 1e-100)
    mean = outcomes.averaged(shares)
    variances, divisor = outcomes.variances(), np.maximum(trials, 1e-100)
    inward = boundary(trials * variances, size, alpha) / divisor
    # An arm that has been unlucky also shows too little variance, so the end away from 0 uses what it would have there.
    outward = boundary(trials * (variances + inward * size), size, alpha) / divisor
    is_negative = mean.sums < 0
    return _widened(mean, np.where(is_negative, [outward, inward], [inward, outward]), trials)


def differences(groups: Outcomes, other: Outcomes, size: float, alpha: float) -> Intervals:
    """Return how much more each group earns than `other`, comparing only trials of the same stratum."""
    counts, sums = groups.counts + other.counts, groups.sums + other.sums
    divisor = np.maximum(counts, 1e-100)
    weights = groups.counts * other.counts / divisor
    excess = (groups.sums * other.counts - other.sums * groups.counts) / divisor  # the weight times the difference
    total = weights.sum(axis=0)

    # The largest of three variances: if the groups are alike, if each has its own, and as the strata disagree.
    # The last covers what changes within a stratum, where a policy serves arms in runs.
    pooled = (groups.squares + other.squares - sums**2 / divisor).clip(0) / np.maximum(counts - 1, 1)
    separate = (other.counts * groups.variances() + groups.counts * other.variances()) / divisor
    scatter = (excess - weights * excess.sum(axis=0) / np.maximum(total, 1e-100)) ** 2
    scatter = scatter.sum(axis=0) - np.sqrt(2 / 3 * (scatter**2).sum(axis=0))  # less its own standard error
    variance = np.max([(weights * pooled).sum(axis=0), (weights * separate).sum(axis=0), scatter], axis=0)

    own, others = groups.averaged(weights), other.averaged(weights)
    difference = own._replace(
        sums=own.sums - others.sums,
        pending=own.pending - others.pending,
        pending_errors=np.hypot(own.pending_errors, others.pending_errors),
        may_rise=own.may_rise + others.may_fall,
        may_fall=own.may_fall + others.may_rise,
    )
    radius = boundary(variance, size, alpha) / np.maximum(total, 1e-100)
    return _widened(difference, np.array([radius, radius]), total)


def _widened(mean: Outcomes, radii: Floats, trials: Floats) -> Intervals:
    """Make intervals that hold what has been earned and what it may come to, given the radii below and above."""
    radii = np.where(trials > 0, np.hypot(radii, PENDING_ERRORS * mean.pending_errors), np.inf)
    below = radii[0] + PENDING_MARGIN * (-mean.pending).clip(0) + mean.may_fall
    above = radii[1] + PENDING_MARGIN * mean.pending.clip(0) + mean.may_rise
    below, above = (np.where(side < UNBOUNDED**0.5, side, np.inf) for side in (below, above))
    return Intervals(mean.sums, below, above, trials)
