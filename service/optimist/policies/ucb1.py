"""UCB1 (Auer, Cesa-Bianchi and Fischer, 2002), exactly as in the books."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from optimist.arrays import Floats
from optimist.policies.index import TextbookPolicy
from optimist.schema.reward import RewardSpec
from optimist.stats.evidence import Evidence


class UCB1(TextbookPolicy):
    """Each arm once, then the largest μ̂ᵢ + √(2 ln t / nᵢ), with the reward range mapped to [0, 1].

    With `horizon` T the bonus is √(2 ln T / nᵢ). With `delta` too it is √(ln(TK/δ) / nᵢ), and all intervals
    hold with probability 1 − δ. Regret stays under √(8 t K ln T), provided that rewards come at once.
    """

    name: Literal["ucb1"] = "ucb1"
    horizon: int | None = Field(default=None, ge=2, le=10**15)
    delta: float | None = Field(default=None, ge=1e-100, lt=1)

    @model_validator(mode="after")
    def _delta_has_horizon(self) -> Self:
        if self.delta is not None and self.horizon is None:
            raise ValueError("delta needs a horizon: the number of decisions that the intervals must hold for.")
        return self

    def checked(self, reward: RewardSpec, arms: list[str]) -> Self:
        if not reward.bounded:
            raise ValueError('reward.range: ucb1 needs both ends. Give them, or use "ucb", which needs neither.')
        return self

    def scores(self, evidence: Evidence, now: float, ahead: Floats) -> tuple[Floats, Floats]:
        trials = evidence.trials(now) + ahead
        squared = np.full(trials.shape, np.inf)
        np.divide(self._confidence(evidence, len(evidence.decisions)), trials, out=squared, where=trials > 1e-9)
        return self.plain_means(evidence, ahead), np.sqrt(squared)

    def regret_bound(self, evidence: Evidence) -> float:
        total, arms = evidence.decisions.sum(), len(evidence.decisions)
        return 2 * math.sqrt(total * arms * self._confidence(evidence, arms)) * self.score_unit(evidence)

    def _confidence(self, evidence: Evidence, arms: int) -> float:
        """Return the numerator under the bonus's square root."""
        if self.horizon is None:
            return 2 * math.log(max(evidence.decisions.sum(), 1))
        if self.delta is None:
            return 2 * math.log(self.horizon)
        return math.log(self.horizon * arms / self.delta)
