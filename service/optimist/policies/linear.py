"""What the policies that use a linear model have in common."""

from dataclasses import dataclass

import numpy as np

from optimist.arrays import Floats
from optimist.policies.base import Choices, Query
from optimist.policies.selection import draw
from optimist.stats.evidence import Evidence
from optimist.stats.regression import Linear

# Requests share one Σ⁻¹ until the choices among them would have multiplied some det Σ by about 1 + this.
# That is the "rarely switching" rule of Abbasi-Yadkori, Pál and Szepesvári (2011).
MOST_LEVERAGE = 0.25


@dataclass(slots=True)
class Scored:
    linear: Linear
    theta: Floats
    query: Query
    mean: Floats  # [requests, arms]
    leverage: Floats  # xᵀΣ⁻¹x: the variance of each mean, in units of the noise
    errors: Floats  # the standard error of each mean
    response_rate: float

    def choices(self, chances: Floats, bonus: Floats, rng: np.random.Generator) -> Choices:
        """Draw arms, and keep them up to the one after which the model has to be brought up to date."""
        query, mean = self.query, self.mean
        arms, requests = draw(chances, query, rng), np.arange(query.size)
        spent: dict[int, float] = {}
        most, size = MOST_LEVERAGE / self.response_rate, 0
        for block, amount in zip(
            self.linear.blocks_of(arms).tolist(), self.leverage[requests, arms].tolist(), strict=True
        ):
            size += 1
            spent[block] = total = spent.get(block, 0.0) + amount
            if total > most:
                break
        chosen = requests[:size], arms[:size]
        # What the choice gives up, in one world drawn from the posterior. Summed, that estimates the regret.
        world = mean + self.errors * rng.standard_normal(mean.shape)
        gaps = np.where(query.eligible, world, -np.inf).max(axis=1)[:size] - world[chosen]
        return Choices(
            arms[:size].tolist(),
            chances[chosen].tolist(),
            bonus[chosen].tolist(),
            gaps.tolist(),
            mean[0],
            bonus[0],
            self.theta,
        )


def score(evidence: Evidence, theta: Floats, query: Query, response_rate: float) -> Scored:
    """`response_rate` is the share of the decisions in Σ that the means will come to rest on."""
    linear = evidence.linear
    assert linear
    assert query.vectors is not None
    mean, leverage = linear.predict(theta, query.vectors)
    leverage /= response_rate
    return Scored(linear, theta, query, mean, leverage, np.sqrt(evidence.calibration.noise * leverage), response_rate)
