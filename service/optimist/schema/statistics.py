"""The answer of `GET /experiments/{name}/model`."""

from pydantic import BaseModel, Field


class Ridge(BaseModel):
    """One ridge regression: θ̂ = Σ⁻¹b. Where the prior is fitted to the data, Σ and b include it."""

    sigma: list[list[float]]
    sigma_inv: list[list[float]]
    b: list[float]
    theta: list[float]


class LinearStatistics(BaseModel):
    """One ridge regression for each arm, or one shared by all. There is none before the first decision."""

    arms: dict[str, Ridge] | None = None
    shared: Ridge | None = None
    features: list[str] = Field(default=[], description="The feature that each dimension comes from.")
