"""LinUCB (Li, Chu, Langford and Schapire, 2010; Abbasi-Yadkori, Pál and Szepesvári, 2011)."""

import math
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from optimist.arrays import Floats
from optimist.policies.base import Choices, Policy, Query
from optimist.policies.linear import score
from optimist.policies.selection import best_of
from optimist.stats.evidence import Evidence
from optimist.stats.regression import Linear

# The calibrated bonus, in posterior standard deviations: more where rewards are rare, and less where failures are.
WIDTH, LEAN = 1.2, 0.3


class LinUCB(Policy):
    """Plays the largest θ̂·x + √β √(xᵀΣ⁻¹x), where Σ = λI + Σ xxᵀ and θ̂ = Σ⁻¹ Σ r·x.

    `alpha` fixes √β. `"beta": "theory"` sets √β = σ √(ln(det Σ / λᵈ) + 2 ln(1/δ)) + √λ·W, under which regret is
    Õ(d√T), provided that rewards are linear in x and come at once. With neither, the width calibrates itself.
    """

    takes_features: ClassVar = "always"

    name: Literal["linucb"] = "linucb"
    alpha: float | None = Field(default=None, ge=0, le=1e12)
    beta: Literal["theory"] | None = None
    sigma: float | None = Field(default=None, gt=0, le=1e12, description="The noise in a reward. 1 by default.")
    theta_norm: float | None = Field(default=None, gt=0, le=1e12, description="W, a bound on ‖θ‖. 1 by default.")
    delta: float | None = Field(default=None, ge=1e-100, lt=1, description="0.05 by default.")
    lambda_: float | None = Field(default=None, ge=1e-6, le=1e12, alias="lambda")
    intercept: bool | None = Field(default=None, description="On by default, unless `alpha` or `beta` is set.")

    @model_validator(mode="after")
    def _has_one_width(self) -> Self:
        if self.alpha is not None and self.beta:
            raise ValueError("alpha and beta both set the width. Keep one.")
        if not self.beta and (self.sigma or self.theta_norm or self.delta):
            raise ValueError('sigma, theta_norm and delta apply only with "beta": "theory".')
        return self

    @property
    def calibrates(self) -> bool:
        return self.alpha is None and self.beta is None

    @property
    def ridge_penalty(self) -> float | None:
        return self.lambda_

    @property
    def has_intercept(self) -> bool:
        return self.calibrates if self.intercept is None else self.intercept

    def choose(self, evidence: Evidence, query: Query, rng: np.random.Generator) -> Choices:
        linear = evidence.linear
        assert linear
        if self.calibrates:
            theta, response_rate = evidence.corrected_theta(query.now), evidence.calibration.response_rate
        else:
            theta, response_rate = linear.theta(), _open_share(evidence, query.now)
        scored = score(evidence, theta, query, response_rate)
        bonus = self._radius(evidence, linear) * np.sqrt(scored.leverage)
        return scored.choices(best_of(scored.mean + bonus, query.eligible), bonus, rng)

    def regret_bound(self, evidence: Evidence, arms: int) -> float | None:
        """√(8 t β ln(det Σ / λᵈ)), with the determinants of all arms multiplied."""
        if not self.beta or not evidence.linear:
            return None
        radius = np.max(self._radius(evidence, evidence.linear))
        return float(radius * math.sqrt(8 * evidence.decisions.sum() * evidence.linear.seen.information().sum()))

    def _radius(self, evidence: Evidence, linear: Linear) -> float | Floats:
        """√β, for all blocks or for each."""
        if self.alpha is not None:
            return self.alpha
        if self.beta:
            noise = np.sqrt(linear.fitted.information() + 2 * math.log(1 / (self.delta or 0.05)))
            return (self.sigma or 1.0) * noise + math.sqrt(self.lambda_ or 1.0) * (self.theta_norm or 1.0)
        return (WIDTH + LEAN * evidence.calibration.lean) * math.sqrt(evidence.calibration.noise)


def _open_share(evidence: Evidence, now: float) -> float:
    """Of the decisions in Σ, the share that is in the mean or may yet be."""
    return 1.0 if evidence.silence_is_zero else float((evidence.trials(now).sum() + 1) / (evidence.decisions.sum() + 1))
