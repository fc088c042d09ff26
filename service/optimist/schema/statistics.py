"""The answer of `GET /experiments/{name}/model`."""

from pydantic import BaseModel, Field


class Ridge(BaseModel):
    """One ridge regression: θ̂ = Σ⁻¹b. Where the prior is fitted to the data, Σ and b include it."""

    sigma: list[list[float]]
    sigma_inv: list[list[float]]
    b: list[float]
    theta: list[float]


class Importance(BaseModel):
    """How much of the difference between the actions' predicted rewards one feature accounts for."""

    feature: str
    share: float


class LinearStatistics(BaseModel):
    """One ridge regression for each arm, or one shared by all. There is none before the first decision."""

    arms: dict[str, Ridge] | None = None
    shared: Ridge | None = None
    features: list[str] = Field(default=[], description="The name of each dimension, such as `country=DE`.")
    importance: list[Importance] = Field(default=[], description="Largest first. The shares add up to 1.")
