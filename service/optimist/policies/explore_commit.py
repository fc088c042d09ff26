"""Explore, then commit: an A/B test followed by a launch (Lattimore and Szepesvári, Bandit Algorithms, chapter 6)."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from optimist.arrays import Floats
from optimist.policies.index import TextbookPolicy
from optimist.stats.evidence import Evidence


class ExploreCommit(TextbookPolicy):
    """Each arm N times, and from then on the arm that had the best mean.

    N is `pulls`, or (T √ln(K/δ) / 2K)^⅔ for a `horizon` T, under which worst-case regret grows like T^⅔.
    Late rewards for those first decisions still count, and can move the commitment.
    """

    name: Literal["explore_commit"] = "explore_commit"
    pulls: int | None = Field(default=None, ge=1, le=10**12)
    horizon: int = Field(default=100_000, ge=2, le=10**15)
    delta: float = Field(default=0.05, ge=1e-100, lt=1)

    def pulls_for(self, arms: int) -> int:
        return self.pulls or math.ceil((self.horizon * math.sqrt(math.log(arms / self.delta)) / (2 * arms)) ** (2 / 3))

    def scores(self, evidence: Evidence, now: float, ahead: Floats) -> tuple[Floats, Floats]:
        pulls, timeline = self.pulls_for(len(evidence.decisions)), evidence.timeline
        # Only an arm's first N decisions count, so what happens after the commitment does not undo it.
        earlier = timeline.decisions.cumsum(axis=0) - timeline.decisions
        shares = ((pulls - earlier) / np.maximum(timeline.decisions, 1e-9)).clip(0, 1)
        observed = (shares * (timeline.decisions if evidence.missing_is_zero else timeline.rewarded)).sum(axis=0)
        mean = self.on_scale(evidence, (shares * timeline.sums).sum(axis=0), observed)
        return mean, np.where(evidence.decisions + ahead < pulls, np.inf, 0.0)
