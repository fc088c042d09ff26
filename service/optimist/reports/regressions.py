"""A linear experiment's statistics, as `GET /experiments/{name}/model` shows them."""

from typing import Self

from pydantic import BaseModel, Field

from optimist.errors import ConflictError
from optimist.models.model import Model


class Ridge(BaseModel):
    """θ̂ = Σ⁻¹b. Under a calibrated policy, Σ and b include the prior that was fitted."""

    sigma: list[list[float]]
    sigma_inv: list[list[float]]
    b: list[float]
    theta: list[float]


class LinearStatistics(BaseModel):
    """One ridge regression for each arm, or one shared by all. There is none before the first decision."""

    arms: dict[str, Ridge] | None = None
    shared: Ridge | None = None
    features: list[str] = Field(default=[], description="The feature that each dimension comes from.")

    @classmethod
    def of(cls, name: str, model: Model) -> Self:
        linear = model.evidence.linear
        if not linear or not model.space:
            if model.config.policy.takes_features == "never":
                raise ConflictError(f"{name!r} has no linear model. Its totals are at /experiments/{name}.")
            return cls(arms={})
        columns = (linear.fitted.sigma, linear.fitted.inverse, linear.pulled_b, linear.theta())
        ridges = [
            Ridge.model_construct(sigma=sigma, sigma_inv=inverse, b=b, theta=theta)
            for sigma, inverse, b, theta in zip(*(column.tolist() for column in columns), strict=True)
        ]
        features = [owner or "(intercept)" for owner in model.space.owners()]
        if linear.shared:
            return cls(shared=ridges[0], features=features)
        return cls(arms=dict(zip(model.names, ridges, strict=True)), features=features)
