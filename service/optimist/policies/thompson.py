"""Thompson sampling (Thompson, 1933; Agrawal and Goyal, 2013, for linear rewards)."""

from typing import ClassVar, Literal

import numpy as np

from optimist.arrays import Floats
from optimist.policies.base import Choices, Policy, Query
from optimist.policies.linear import score
from optimist.policies.selection import best_of, drawn_choices
from optimist.stats.evidence import Evidence
from optimist.stats.regression import Linear

# Many posterior samples are drawn, and an arm is played with the share of them that it wins. That is the same as
# playing the winner of one, and the probability that is logged is then exact, where an integral would not be.
MOST_SAMPLES, LEAST_SAMPLES, CELLS = 512, 16, 8_192


class Thompson(Policy):
    """Plays each arm with the chance that it is the best.

    The posterior is Beta, from a Beta(1, 1) prior, for a bounded range. For an open one it is a Gaussian around
    the means of `ucb`, and with features that of the calibrated `linucb`. All three are corrected for delay.
    """

    takes_features: ClassVar = "optionally"

    name: Literal["thompson"] = "thompson"

    @property
    def calibrates(self) -> bool:
        return True

    def choose(self, evidence: Evidence, query: Query, rng: np.random.Generator) -> Choices:
        count = min(max(CELLS // query.eligible.shape[1], LEAST_SAMPLES), MOST_SAMPLES)
        if evidence.linear:
            return _with_features(evidence, evidence.linear, query, max(count // query.size, LEAST_SAMPLES), rng)
        samples = _samples(evidence, query.now, count, rng)
        chances = best_of(samples[:, None], query.eligible).mean(axis=0)
        return drawn_choices(chances, query, samples.mean(axis=0), samples.std(axis=0), rng)


def _samples(evidence: Evidence, now: float, count: int, rng: np.random.Generator) -> Floats:
    """[count, arms], in reward units."""
    shape = (count, len(evidence.decisions))
    if not evidence.reward.bounded:
        beliefs = evidence.beliefs(now)
        # Where rewards are rare, one more of them moves a mean further than a Gaussian would allow.
        error = np.sqrt(beliefs.pooled.variance / beliefs.counts) + beliefs.pooled.size / beliefs.counts
        return beliefs.mean + error * rng.standard_normal(shape)
    low, high = evidence.reward.bounds
    observed, sums = evidence.corrected(now)
    successes = ((sums - low * observed) / (high - low)).clip(0)
    return low + (high - low) * rng.beta(1 + successes, 1 + (observed - successes).clip(0), shape)


def _with_features(evidence: Evidence, linear: Linear, query: Query, count: int, rng: np.random.Generator) -> Choices:
    assert query.vectors is not None
    calibration = evidence.calibration
    scored = score(evidence, evidence.corrected_theta(query.now), query, calibration.response_rate)
    spread = scored.errors
    if linear.shared:  # one θ scores all actions, so their errors are correlated
        errors = linear.seen.inverse_root() @ rng.standard_normal((query.vectors.shape[-1], count))
        deviations = np.moveaxis(query.vectors @ errors, -1, 0) * (calibration.noise / scored.response_rate) ** 0.5
    else:
        deviations = spread * rng.standard_normal((count, *spread.shape))
    return scored.choices(best_of(scored.mean + deviations, query.eligible).mean(axis=0), spread, rng)
