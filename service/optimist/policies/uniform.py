"""A plain A/B split."""

from statistics import fmean
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from optimist.arrays import Floats
from optimist.policies.base import (
    CALIBRATED,
    ContextualPolicy,
    LearnerOptions,
    PlainPolicy,
    Predictions,
    Round,
    Selection,
)
from optimist.policies.selection import drawn_selection
from optimist.schema.fields import MEMBER, Text
from optimist.schema.reward import RewardSpec
from optimist.stats.evidence import Evidence

Weight = Annotated[float, Field(ge=0, le=1e12)]


class Uniform(PlainPolicy, ContextualPolicy):
    """Splits traffic evenly or by `weights`, whatever the rewards, so its regret is linear.

    If requests bring features it still fits a linear model, which `linucb` or `thompson` can take over.
    """

    adapts: ClassVar = False

    name: Literal["uniform"] = "uniform"
    weights: Annotated[dict[Text, Weight], MEMBER] | Annotated[list[Weight], MEMBER] | None = Field(
        default=None, description="One for each arm: by id, or in the order of `arms`."
    )

    @property
    def options(self) -> LearnerOptions:
        return CALIBRATED

    @property
    def arm_weights(self) -> dict[str, float]:
        return self.weights if isinstance(self.weights, dict) else {}

    def checked(self, reward: RewardSpec, arms: list[str]) -> Self:
        if self.weights is None:
            return self
        weights = self.weights if isinstance(self.weights, dict) else dict(zip(arms, self.weights, strict=False))
        if len(self.weights) != len(arms) or weights.keys() != set(arms) or not any(weights.values()):
            raise ValueError("policy.weights: give exactly one for each arm, and not all of them 0.")
        return self.model_copy(update={"weights": weights})

    def for_arms(self, arms: list[str], earlier_weights: dict[str, float]) -> Self:
        """Give a restored arm its earlier weight, and a new one the average."""
        if not self.arm_weights:
            return self
        known, average = earlier_weights | self.arm_weights, fmean(self.arm_weights.values())
        return self.model_copy(update={"weights": {arm: known.get(arm, average) for arm in arms}})

    def select(self, evidence: Evidence, round_: Round, rng: np.random.Generator) -> Selection:
        mean = evidence.sums / np.maximum(evidence.observed, 1e-100)
        return drawn_selection(self._probabilities(round_), round_, mean, np.zeros_like(mean), rng)

    def probabilities_and_bonuses(
        self, predictions: Predictions, round_: Round, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        return self._probabilities(round_), np.zeros_like(predictions.mean)

    def _probabilities(self, round_: Round) -> Floats:
        probabilities = np.broadcast_to(round_.eligible, (round_.size, round_.eligible.shape[1])).astype(float)
        if weights := self.arm_weights:
            for row, ids in zip(probabilities, round_.ids, strict=True):
                weighted = row[: len(ids)] * [weights.get(name, 0.0) for name in ids]
                if weighted.any():
                    row[: len(ids)] = weighted
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities
