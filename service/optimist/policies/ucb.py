"""The default policy: optimism whose width comes from the rewards themselves."""

import math
from typing import Literal

import numpy as np

from optimist.arrays import Floats
from optimist.policies.index import IndexPolicy
from optimist.stats.evidence import Evidence

# These were chosen by simulation, across rare, common and skewed rewards. `docs/benchmarks.md` has the results.
AHEAD = 30_000  # decisions that an experiment is expected to have still ahead of it
DUE = 50  # decisions that an arm is due at the start. With fewer than it is due, its width grows
PACE = 4_000  # decisions for each arm, after which it is due four times as many
LUCK = 1.8  # typical rewards that each arm gets the benefit of the doubt for
PLENTY = 1_500  # rewards in all, past which that grows
UNSEEN = 0.15  # the same, times √t, for rewards larger than any seen so far


class UCB(IndexPolicy):
    """Plays the largest μ̂ᵢ + zᵢ σ / √nᵢ + b / nᵢ, a Bernstein bound in which σ and b are measured, not assumed.

    μ̂ᵢ is shrunk a little toward the pooled mean, and corrected for delay, shared drift and outliers.
    zᵢ² = 1 + ln(1 + 50 (1 + t / 4,000 K)² / nᵢ). For an arm that is left behind that tends to 2 ln t, as in KL-UCB,
    so no arm is given up for good. It has no proven regret bound.
    """

    name: Literal["ucb"] = "ucb"

    @property
    def calibrates(self) -> bool:
        return True

    def scores(self, evidence: Evidence, now: float, ahead: Floats) -> tuple[Floats, Floats]:
        mean, _, pooled, worth = evidence.beliefs(now)
        # A pending decision counts in full here, so slow feedback spreads the traffic.
        trials = (evidence.decisions * worth + ahead) * evidence.response_rate + pooled.prior
        total = evidence.observed.sum()
        squared_width = 1 + np.log1p(DUE * (1 + total / PACE / len(mean)) ** 2 / trials)
        # A price that sells rarely but dearly looks worthless until its first sale.
        unseen = min(UNSEEN * pooled.size * math.sqrt(total), max(evidence.reward.bounds[1] - pooled.largest, 0))
        # The more rewards there are to come, the more it pays to be sure.
        luck = LUCK * max((total + AHEAD) / pooled.rarity / PLENTY, 1) ** 0.3
        reach = luck * math.sqrt(pooled.variance * pooled.rarity) + unseen * (pooled.mean > 0)
        return mean, np.sqrt(squared_width * pooled.variance / trials) + reach / trials
