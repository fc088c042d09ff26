"""Greedy and ε-greedy (Sutton and Barto, Reinforcement Learning, chapter 2)."""

from typing import Literal

import numpy as np
from pydantic import Field

from optimist.arrays import Floats
from optimist.policies.index import TextbookPolicy
from optimist.stats.evidence import Evidence


class Greedy(TextbookPolicy):
    """Each arm once, then the best mean, except that a share `epsilon` of requests gets a random arm.

    Regret is linear: at ε = 0 one unlucky start can bury the best arm for good, and at ε > 0 it never stops paying.
    """

    name: Literal["greedy"] = "greedy"
    epsilon: float = Field(default=0, ge=0, le=1)

    @property
    def uniform_share(self) -> float:
        return self.epsilon

    def scores(self, evidence: Evidence, now: float, ahead: Floats) -> tuple[Floats, Floats]:
        untried = evidence.trials(now) + ahead < 1e-9
        return self.plain_means(evidence, ahead), np.where(untried, np.inf, 0.0)
