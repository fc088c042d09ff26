"""LinUCB (Li, Chu, Langford and Schapire, 2010; Abbasi-Yadkori, Pál and Szepesvári, 2011)."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from optimist.arrays import Floats
from optimist.policies.base import CALIBRATED, TEXTBOOK, ContextualPolicy, LearnerOptions, Predictions, Round
from optimist.policies.selection import best_of

# The calibrated bonus, in posterior standard deviations: more where rewards are rare, and less where failures are.
WIDTH, SKEW_WIDTH = 1.2, 0.3


class LinUCB(ContextualPolicy):
    """Plays the largest θ̂·x + √β √(xᵀΣ⁻¹x), where Σ = λI + Σ xxᵀ and θ̂ = Σ⁻¹ Σ r·x.

    `alpha` fixes √β. `"beta": "theory"` sets √β = σ √(ln(det Σ / λᵈ) + 2 ln(1/δ)) + √λ·W, under which regret is
    Õ(d√T), provided that rewards are linear in x and come at once. With neither, the width calibrates itself.
    """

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
    def options(self) -> LearnerOptions:
        calibrates = self.alpha is None and self.beta is None
        options = CALIBRATED if calibrates else TEXTBOOK
        intercept = calibrates if self.intercept is None else self.intercept
        return replace(options, penalty=self.lambda_ or options.penalty, intercept=intercept)

    def probabilities_and_bonuses(
        self, predictions: Predictions, round_: Round, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        if self.alpha is not None:
            bonus = self.alpha * np.sqrt(predictions.leverage)
        elif self.beta:
            bonus = self._theory_radius(predictions.information()) * np.sqrt(predictions.leverage)
        else:
            bonus = (WIDTH + SKEW_WIDTH * predictions.relative_skew) * predictions.errors
        return best_of(predictions.mean + bonus, round_.eligible), bonus

    def linear_regret_bound(self, decisions: float, information: Callable[[], Floats]) -> float | None:
        """Return √(8 t β ln(det Σ / λᵈ)), with the determinants of all arms multiplied."""
        if not self.beta:
            return None
        gains = information()
        return float(self._theory_radius(gains).max() * math.sqrt(8 * decisions * gains.sum()))

    def _theory_radius(self, information: Floats) -> Floats:
        """Return √β for each regression."""
        noise = np.sqrt(information + 2 * math.log(1 / (self.delta or 0.05)))
        return (self.sigma or 1.0) * noise + math.sqrt(self.lambda_ or 1.0) * (self.theta_norm or 1.0)
