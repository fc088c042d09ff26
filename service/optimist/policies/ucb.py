"""The default policy: optimism whose width comes from the rewards themselves."""

from typing import Literal

import numpy as np

from optimist.arrays import Floats
from optimist.policies.index import IndexPolicy
from optimist.stats.evidence import Evidence


class UCB(IndexPolicy):
    """Shrinks each mean toward the pooled one, and sizes the bonus by the pooled variance."""

    name: Literal["ucb"] = "ucb"

    def scores(self, evidence: Evidence, now: float, ahead: Floats) -> tuple[Floats, Floats]:
        total, squares = evidence.sums.sum(), evidence.squares.sum()
        size = squares / abs(total) if total else 1.0  # of a typical reward
        count = evidence.observed.sum() + 2
        pooled = (total + size) / count
        variance = (squares + size**2) / count - pooled**2
        prior = max(variance / max(pooled**2, 1e-300), 1.0) if total >= 0 else 1.0
        observed = evidence.observed + ahead * (evidence.reward.missing == "zero")
        trials = evidence.decisions + ahead
        surprise = np.log((evidence.decisions.sum() + len(ahead) + 1) / (trials + 1))
        mean = (evidence.sums + prior * pooled) / (observed + prior)
        return mean, 0.7 * np.sqrt(2 * variance * surprise / (trials + prior))
