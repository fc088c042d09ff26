"""The interfaces of a policy: `PlainPolicy` for requests without features, and `ContextualPolicy` for the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from msgspec import Struct
from pydantic import ConfigDict

from optimist.arrays import Bools, Floats
from optimist.schema.fields import Strict
from optimist.schema.reward import RewardSpec
from optimist.stats.evidence import Evidence

MAX_ROUND = 256


class Round(Struct):
    """Up to `MAX_ROUND` requests, in order of arrival, that are scored on the same evidence."""

    now: float
    size: int
    ids: list[list[str]]  # of each request's arms
    eligible: Bools  # [requests, arms], or [1, arms] when all have the same choice
    imposed: dict[int, int]  # request → the arm that it gets whatever the policy thinks
    is_prefetch: bool = False  # all are to be served, however little evidence there is


class Selection(Struct):
    """Arms for the first requests of a round: at least one, and as many as the evidence stayed current for."""

    arms: list[int]
    probabilities: list[float]  # that the policy itself would select that arm
    bonuses: list[float]  # of that arm, in reward units
    gaps: list[float]  # the estimated regret of that decision, where the context decides which arm is best
    mean: Floats  # [arms], as the first request saw them
    bonus: Floats
    vectors: Floats | None = None  # [decisions, d]: the features of each, for `Learner.add_pending`
    actions: list[bytes] | None = None  # likewise, as the sparse model takes them


class Predictions(Struct):
    """What a learner with features expects of each arm, for the requests of a round."""

    mean: Floats  # [requests, arms]
    leverage: Floats  # xᵀΣ⁻¹x: the variance of each mean, in units of the noise
    errors: Floats  # the standard error of each mean
    noise: float  # the variance of a reward around its mean
    relative_skew: float  # of the rewards, from −1 to 1
    information: Callable[[], Floats]  # ln(det Σ / λᵈ), for all arms or for each
    sample: Callable[[int, np.random.Generator], Floats]  # that many posterior draws of `mean`
    sparse_variance: Floats | None = None  # the part of each mean's variance that is the sparse model's


@dataclass(frozen=True, slots=True)
class LearnerOptions:
    """How a policy wants its learner to treat the data. The defaults take it as it is, as the textbooks do."""

    caps_outliers: bool = False
    corrects_delay: bool = False  # whether a regression allows for rewards that are pending or will never come
    may_lag: bool = False  # whether it may decide on evidence that is a little behind the log
    has_sparse_model: bool = False  # beside the regression, for the long tail of features
    notices_change: bool = False
    corrects_position: bool = False  # whether a decision low in a ranking counts by its chance of being seen
    penalty: float | None = 1.0  # the ridge penalty λ, or None to fit it to the data
    intercept: bool = True


TEXTBOOK = LearnerOptions()
CALIBRATED = LearnerOptions(
    caps_outliers=True,
    corrects_delay=True,
    may_lag=True,
    has_sparse_model=True,
    notices_change=True,
    corrects_position=True,
    penalty=None,
)


class Policy(Strict, ABC):
    """A rule for selecting arms, with its parameters. It keeps no state: its learner does."""

    model_config = ConfigDict(frozen=True)

    works_without_features: ClassVar[bool] = False
    works_with_features: ClassVar[bool] = False
    adapts: ClassVar[bool] = True  # whether rewards move its traffic

    name: str

    @property
    def options(self) -> LearnerOptions:
        """How its learner is to treat the data."""
        return TEXTBOOK

    @property
    def uniform_share(self) -> float:
        """The share of requests that get a uniformly random arm in place of the policy's own."""
        return 0.0

    @property
    def arm_weights(self) -> dict[str, float]:
        """Each arm's fixed share of the traffic, if it has one."""
        return {}

    def checked(self, reward: RewardSpec, arms: list[str]) -> Self:
        """Return the policy as it is stored, or raise `ValueError` if it cannot work with such rewards or arms."""
        return self

    def for_arms(self, arms: list[str], earlier_weights: dict[str, float]) -> Self:
        """Return the policy as it is once an operator has added or dropped arms."""
        return self


class PlainPolicy(Policy):
    """A policy that selects from each arm's totals."""

    works_without_features: ClassVar = True

    @abstractmethod
    def select(self, evidence: Evidence, round_: Round, rng: np.random.Generator) -> Selection:
        """Select an arm for the first requests of a round."""

    def bonuses(self, evidence: Evidence, now: float) -> Floats | None:
        """Return each arm's current bonus in reward units, if the policy has such a thing."""
        return None

    def regret_bound(self, evidence: Evidence) -> float | None:
        """Return a proven bound on the regret so far, in reward units, if the policy has one."""
        return None


class ContextualPolicy(Policy):
    """A policy that selects from a model's predictions for each request."""

    works_with_features: ClassVar = True

    @abstractmethod
    def probabilities_and_bonuses(
        self, predictions: Predictions, round_: Round, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Return the probability and the bonus of every arm, each as [requests, arms]."""

    def linear_regret_bound(self, decisions: float, information: Callable[[], Floats]) -> float | None:
        """Return a proven bound on the regret so far, in reward units, if the policy has one."""
        return None
