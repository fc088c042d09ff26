"""An experiment as `GET /experiments/{name}` and `…/model` show it."""

import math
from typing import Self

from pydantic import BaseModel, Field

from optimist.errors import ConflictError
from optimist.experiment.config import Config
from optimist.experiment.model import Model


class ArmTotals(BaseModel):
    decisions: int
    rewards: int = Field(description="How many of the decisions were rewarded.")
    reward_sum: float
    mean: float | None = Field(description="Null until there is something to average.")


class Summary(BaseModel):
    name: str
    version: int = Field(description="Counts changes to `config`.")
    config: Config
    decisions: int
    arms: dict[str, ArmTotals] = Field(description="Dropped arms are included.")

    @classmethod
    def of(cls, name: str, model: Model) -> Self:
        tally, definition = model.tally, model.definition
        means = tally.means(definition.config.reward.missing == "zero")
        columns = (column.tolist() for column in (tally.decisions, tally.rewards, tally.reward_sum, means))
        arms = {
            arm: ArmTotals(
                decisions=decisions,
                rewards=rewards,
                reward_sum=total,
                mean=None if math.isnan(mean) else mean,
            )
            for arm, decisions, rewards, total, mean in zip(model.names, *columns, strict=True)
        }
        total = int(tally.decisions.sum())
        return cls(name=name, version=definition.version, config=definition.config, decisions=total, arms=arms)


class Ridge(BaseModel):
    """θ̂ = Σ⁻¹b. With an intercept, it is the first dimension."""

    sigma: list[list[float]]
    sigma_inv: list[list[float]]
    b: list[float]
    theta: list[float]


class LinearStatistics(BaseModel):
    """One ridge regression for each arm, or one shared by all. There is none before the first decision."""

    arms: dict[str, Ridge] | None = None
    shared: Ridge | None = None

    @classmethod
    def of(cls, name: str, model: Model) -> Self:
        linear = model.evidence.linear
        if not linear:
            if model.definition.config.policy.takes_features == "never":
                raise ConflictError(f"{name!r} has no linear model. Its totals are at /experiments/{name}.")
            return cls(arms={})
        ridges = [
            Ridge.model_construct(sigma=s.tolist(), sigma_inv=i.tolist(), b=b.tolist(), theta=theta.tolist())
            for s, i, b, theta in zip(linear.fitted.sigma, linear.fitted.inverse, linear.b, linear.theta, strict=True)
        ]
        return cls(shared=ridges[0]) if linear.shared else cls(arms=dict(zip(model.names, ridges, strict=True)))
