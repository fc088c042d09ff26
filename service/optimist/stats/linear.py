"""Ridge regression of reward on features: one block for each arm, or one that all arms share."""

import copy

import numpy as np

from optimist.arrays import Floats, Ints, padded
from optimist.stats.events import Rewards
from optimist.stats.gram import Gram
from optimist.stats.stored import Stored


class Linear(Stored):
    STORED = ("seen", "heard", "b")

    def __init__(self, *, shared: bool, dimensions: int, penalty: float, silence_is_zero: bool) -> None:
        blocks = 1 if shared else 0
        self.shared = shared
        # A decision enters Σ when it is made, so its arm's bonus shrinks while the reward is on its way.
        self.seen = Gram(blocks, np.full(dimensions, penalty))
        # Where silence is not zero, the mean needs a Σ of the rewarded decisions alone.
        self.heard = None if silence_is_zero else self.seen.fork()
        self.b: Floats = np.zeros((blocks, dimensions))

    @property
    def fitted(self) -> Gram:
        """The Σ that θ̂ = Σ⁻¹b is solved with."""
        return self.heard or self.seen

    @property
    def theta(self) -> Floats:
        theta: Floats = np.matvec(self.fitted.inverse, self.b)
        return theta

    def fork(self) -> "Linear":
        """A copy that can take more decisions without touching this one."""
        fork = copy.copy(self)
        fork.seen = self.seen.fork()
        return fork

    def grow(self, arms: int) -> None:
        if not self.shared:
            self.b = padded(self.b, arms)
            for gram in self._grams():
                gram.grow(arms)

    def set_penalty(self, penalty: float) -> None:
        for gram in self._grams():
            gram.set_penalty(np.full(self.b.shape[1], penalty))

    def blocks_of(self, slots: Ints) -> Ints:
        return np.zeros_like(slots) if self.shared else slots

    def add_decisions(self, slots: Ints, vectors: Floats) -> None:
        self.seen.add(self.blocks_of(slots), vectors)

    def add_rewards(self, rewards: Rewards, vectors: Floats) -> None:
        blocks = self.blocks_of(rewards.slots)
        np.add.at(self.b, blocks, vectors * (rewards.values - rewards.previous)[:, None])
        if self.heard:
            self.heard.add(blocks[rewards.first], vectors[rewards.first])

    def predict(self, vectors: Floats) -> tuple[Floats, Floats]:
        """θ̂·x and xᵀΣ⁻¹x, each as [requests, arms].

        `vectors` is [requests, d] for a model per arm, and [requests, arms, d] for a shared one.
        """
        rows = vectors.reshape(-1, vectors.shape[-1])
        shape = (len(vectors), -1)
        return (rows @ self.theta.T).reshape(shape), self.seen.leverage(rows).reshape(shape)

    def _grams(self) -> list[Gram]:
        return [self.seen, self.heard] if self.heard else [self.seen]
