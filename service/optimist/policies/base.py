"""What every policy is asked, and what it answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import ConfigDict

from optimist.arrays import Bools, Floats
from optimist.schema.fields import Strict
from optimist.schema.reward import RewardSpec
from optimist.stats.evidence import Evidence

# The most requests that are served from one look at the evidence.
ROUND = 64


@dataclass(slots=True)
class Query:
    """Up to `ROUND` requests, in order of arrival."""

    now: float
    size: int
    eligible: Bools  # [requests, arms], or [1, arms] when all have the same choice
    imposed: dict[int, int]  # request → the arm that it gets whatever the policy thinks
    vectors: Floats | None  # see `Linear.predict`


@dataclass(slots=True)
class Choices:
    """Arms for the first requests of a query: at least one, and as many as the evidence stayed current for."""

    arms: list[int]
    chances: list[float]  # that the policy itself would pick that arm
    bonuses: list[float]  # of that arm, in reward units
    gaps: list[float]  # from that arm's mean up to the best eligible one, where the context decides it
    mean: Floats  # [arms], as the first request saw them
    bonus: Floats


class Policy(Strict, ABC):
    """A rule and its parameters. It keeps no state: all that it knows is in the `Evidence`."""

    model_config = ConfigDict(frozen=True)

    takes_features: ClassVar[Literal["never", "always", "optionally"]] = "never"

    name: str

    @abstractmethod
    def choose(self, evidence: Evidence, query: Query, rng: np.random.Generator) -> Choices: ...

    def check(self, reward: RewardSpec) -> None:
        """Raise `ValueError` if the policy cannot work with such rewards."""

    def bonuses(self, evidence: Evidence, now: float) -> Floats | None:
        """Each arm's current bonus in reward units, unless it depends on the request."""
        return None

    def regret_bound(self, evidence: Evidence, arms: int) -> float | None:
        """A proven bound on the regret so far, in reward units, if the policy has one."""
        return None

    @property
    def ridge_penalty(self) -> float:
        return 1.0

    @property
    def has_intercept(self) -> bool:
        return True
