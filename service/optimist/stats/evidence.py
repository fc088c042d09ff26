"""Everything that a policy may base a choice on."""

import copy

import numpy as np

from optimist.arrays import Floats, Ints, padded
from optimist.schema.reward import RewardSpec
from optimist.stats.events import Rewards
from optimist.stats.linear import Linear
from optimist.stats.stored import Stored


class Evidence(Stored):
    STORED = ("decisions", "heard", "sums", "squares", "linear")

    def __init__(self, reward: RewardSpec, linear: Linear | None) -> None:
        self.reward = reward
        self.linear = linear
        self.decisions: Floats = np.zeros(0)  # [arms]
        self.heard: Floats = np.zeros(0)
        self.sums: Floats = np.zeros(0)
        self.squares: Floats = np.zeros(0)

    @property
    def observed(self) -> Floats:
        """How many outcomes each arm's mean rests on."""
        return self.decisions if self.reward.missing == "zero" else self.heard

    def fork(self) -> "Evidence":
        """A copy that can take more decisions without touching this one."""
        fork = copy.copy(self)
        fork.decisions = self.decisions.copy()
        fork.linear = self.linear and self.linear.fork()
        return fork

    def grow(self, arms: int) -> None:
        self.decisions, self.heard = padded(self.decisions, arms), padded(self.heard, arms)
        self.sums, self.squares = padded(self.sums, arms), padded(self.squares, arms)
        if self.linear:
            self.linear.grow(arms)

    def add_decisions(self, at: float, slots: Ints, vectors: Floats | None) -> None:
        np.add.at(self.decisions, slots, 1.0)
        if self.linear and vectors is not None:
            self.linear.add_decisions(slots, vectors)

    def add_rewards(self, at: float, rewards: Rewards, vectors: Floats | None) -> None:
        np.add.at(self.heard, rewards.slots[rewards.first], 1.0)
        np.add.at(self.sums, rewards.slots, rewards.values - rewards.previous)
        np.add.at(self.squares, rewards.slots, rewards.values**2 - rewards.previous**2)
        if self.linear and vectors is not None:
            self.linear.add_rewards(rewards, vectors)
