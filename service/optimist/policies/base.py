"""What every policy is asked, and what it answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict

from optimist.arrays import Bools, Floats
from optimist.schema.fields import Strict
from optimist.schema.reward import RewardSpec
from optimist.stats.evidence import Evidence

# The most requests that are served from one look at the evidence.
ROUND = 256


@dataclass(slots=True)
class Query:
    """Up to `ROUND` requests, in order of arrival."""

    now: float
    size: int
    ids: list[list[str]]  # of each request's arms
    eligible: Bools  # [requests, arms], or [1, arms] when all have the same choice
    imposed: dict[int, int]  # request → the arm that it gets whatever the policy thinks
    vectors: Floats | None  # see `Linear.predict`
    in_bulk: bool = False  # all are to be served from one look, however little evidence there is


@dataclass(slots=True)
class Choices:
    """Arms for the first requests of a query: at least one, and as many as the evidence stayed current for."""

    arms: list[int]
    chances: list[float]  # that the policy itself would pick that arm
    bonuses: list[float]  # of that arm, in reward units
    gaps: list[float]  # the estimated regret of that choice, where the context decides which arm is best
    mean: Floats  # [arms], as the first request saw them
    bonus: Floats
    theta: Floats | None = None  # what a linear policy scored with


class Policy(Strict, ABC):
    """A rule and its parameters. It keeps no state: all that it knows is in the `Evidence`."""

    model_config = ConfigDict(frozen=True)

    takes_features: ClassVar[Literal["never", "always", "optionally"]] = "never"
    adapts: ClassVar[bool] = True  # whether rewards move its traffic

    name: str

    @abstractmethod
    def choose(self, evidence: Evidence, query: Query, rng: np.random.Generator) -> Choices: ...

    def checked(self, reward: RewardSpec, arms: list[str]) -> Self:
        """The policy as it is stored. Raises `ValueError` if it cannot work with such rewards or arms."""
        return self

    def for_arms(self, arms: list[str], earlier_weights: dict[str, float]) -> Self:
        """The policy once an operator has added or dropped arms."""
        return self

    def bonuses(self, evidence: Evidence, now: float) -> Floats | None:
        """Each arm's current bonus in reward units, unless it depends on the request."""
        return None

    def regret_bound(self, evidence: Evidence, arms: int) -> float | None:
        """A proven bound on the regret so far, in reward units, if the policy has one."""
        return None

    @property
    def arm_weights(self) -> dict[str, float]:
        """Each arm's fixed share of the traffic, if it has one."""
        return {}

    @property
    def calibrates(self) -> bool:
        """Whether outliers are damped and a linear model's prior is fitted. A textbook policy takes data as it is."""
        return False

    @property
    def uniform_share(self) -> float:
        """The share of requests that get a uniformly random arm in place of the policy's choice."""
        return 0.0

    @property
    def ridge_penalty(self) -> float | None:
        """λ, if it is fixed."""
        return None

    @property
    def has_intercept(self) -> bool:
        return True
