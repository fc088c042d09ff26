"""How traffic and regret have gone over an experiment's life, in a few dozen points."""

from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from optimist.models.model import Model
from optimist.reports.regret import shortfalls
from optimist.stats.history import stretches

POINTS, MIN_DECISIONS = 50, 40


class Trend(BaseModel):
    """Traffic and regret over time. Every list has one entry for each stretch of time."""

    times: list[float] = Field(description="The middle of each stretch, in seconds since 1970.")
    decisions: dict[str, list[int]] = Field(description="By arm.")
    regret: list[float] = Field(description="Estimated, up to the end of each stretch.")

    @classmethod
    def of(cls, model: Model) -> Self:
        """Read the trend from a model's history."""
        history = model.history
        counts = history.shown
        sizes = counts.sum(axis=1)
        if not sizes.any():
            return cls(times=[], decisions={name: [] for name in model.names}, regret=[])
        # The newest and the oldest cohorts are too small for a share to mean much.
        firsts = stretches(sizes, max(sizes.sum() / POINTS, MIN_DECISIONS))
        weights = sizes + 1e-9  # a cohort may have only deferred decisions
        regret = history.gaps if model.has_features else counts @ shortfalls(model)
        return cls(
            times=(
                np.add.reduceat(weights * history.timeline.times, firsts) / np.add.reduceat(weights, firsts)
            ).tolist(),
            decisions=dict(
                zip(model.names, np.add.reduceat(counts, firsts).T.round().astype(int).tolist(), strict=True)
            ),
            regret=np.add.reduceat(regret, firsts).cumsum().tolist(),
        )
