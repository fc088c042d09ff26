"""A plain A/B split."""

from statistics import fmean
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from optimist.policies.base import Choices, Policy, Query
from optimist.policies.linear import score
from optimist.policies.selection import drawn_choices
from optimist.schema.fields import MEMBER, Text
from optimist.schema.reward import RewardSpec
from optimist.stats.evidence import Evidence

Weight = Annotated[float, Field(ge=0, le=1e12)]


class Uniform(Policy):
    """Splits traffic evenly or by `weights`, whatever the rewards, so its regret is linear.

    If requests bring features it still fits a linear model, which `linucb` or `thompson` can take over.
    """

    takes_features: ClassVar = "optionally"
    adapts: ClassVar = False

    name: Literal["uniform"] = "uniform"
    weights: Annotated[dict[Text, Weight], MEMBER] | Annotated[list[Weight], MEMBER] | None = Field(
        default=None, description="One for each arm: by id, or in the order of `arms`."
    )

    @property
    def calibrates(self) -> bool:
        return True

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
        """A restored arm gets its earlier weight, and a new one the average."""
        if not self.arm_weights:
            return self
        known, average = earlier_weights | self.arm_weights, fmean(self.arm_weights.values())
        return self.model_copy(update={"weights": {arm: known.get(arm, average) for arm in arms}})

    def choose(self, evidence: Evidence, query: Query, rng: np.random.Generator) -> Choices:
        chances = np.broadcast_to(query.eligible, (query.size, query.eligible.shape[1])).astype(float)
        if weights := self.arm_weights:
            for row, ids in zip(chances, query.ids, strict=True):
                weighted = row[: len(ids)] * [weights.get(name, 0.0) for name in ids]
                if weighted.any():
                    row[: len(ids)] = weighted
        chances /= chances.sum(axis=1, keepdims=True)
        if evidence.linear:
            scored = score(evidence, evidence.corrected_theta(query.now), query, 1.0)
            return scored.choices(chances, np.zeros_like(chances), rng)
        mean = evidence.sums / np.maximum(evidence.observed, 1e-100)
        return drawn_choices(chances, query, mean, np.zeros_like(mean), rng)
