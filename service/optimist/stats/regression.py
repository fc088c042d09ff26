"""Ridge regression of reward on features: one block for each arm, or one that all arms share."""

import copy

import numpy as np

from optimist.arrays import Floats, Ints, padded, rearranged, summed_by
from optimist.stats.events import Rewards
from optimist.stats.gram import Gram
from optimist.stored import Stored


class Regression(Stored):
    """Σ and b of a ridge regression for each block."""

    STORED = {"seen": "seen", "rewarded": "rewarded", "b": "b", "centre": "centre"}

    def __init__(self, *, shared: bool, dimensions: int, penalty: float, missing_is_zero: bool) -> None:
        blocks = 1 if shared else 0
        self.shared = shared
        # A decision enters Σ when it is made, so its arm's bonus shrinks while the reward is on its way.
        self.seen = Gram(blocks, np.full(dimensions, penalty))
        # Where silence is not zero, the mean needs a Σ of the rewarded decisions alone.
        self.rewarded = None if missing_is_zero else self.seen.fork()
        self.b: Floats = np.zeros((blocks, dimensions))  # Σ r·x
        self.centre: Floats = np.zeros(dimensions)  # what the penalty pulls every block's θ toward

    @property
    def fitted(self) -> Gram:
        """The Σ that θ̂ is solved with."""
        return self.rewarded or self.seen

    @property
    def b_with_prior(self) -> Floats:
        """b, with the prior's pull toward `centre`."""
        return self.b + self.fitted.penalty * self.centre

    def theta(self, expected: Floats | float = 0.0) -> Floats:
        """Return θ̂ for each block. `expected` is what the pending rewards should add to b."""
        theta: Floats = np.matvec(self.fitted.inverse, self.b_with_prior + expected)
        return theta

    def fork(self) -> Regression:
        """Return a copy that can take more decisions without touching this one."""
        fork = copy.copy(self)
        fork.seen = self.seen.fork()
        return fork

    def grow(self, arms: int) -> None:
        """Make room for that many arms."""
        if not self.shared:
            self.b = padded(self.b, arms)
            for gram in self._grams():
                gram.grow(arms)

    def rearrange(self, sources: Ints) -> None:
        """Keep the dimensions that `sources` lists. Each −1 is a new one, under a typical penalty."""
        self.b, self.centre = rearranged(self.b, sources), rearranged(self.centre, sources)
        for gram in self._grams():
            gram.rearrange(sources)

    def scale(self, block: int, factor: float) -> None:
        """Scale down one block's evidence."""
        self.b[block] *= factor
        for gram in self._grams():
            gram.scale(block, factor)

    def fade(self, factor: float) -> None:
        """Scale down the evidence."""
        self.b *= factor
        for gram in self._grams():
            gram.fade(factor)

    def set_prior(self, penalty: Floats | float, centre: Floats | float = 0.0, response_rate: float = 1.0) -> None:
        """Replace the penalty and the prior mean.

        Where only a share of decisions is ever rewarded, each counts for that much in `seen`.
        """
        ones = np.ones(self.b.shape[1])
        self.centre = centre * ones
        self.seen.set_penalty(penalty * ones / response_rate)
        if self.rewarded:
            self.rewarded.set_penalty(penalty * ones)

    def blocks_of(self, slots: Ints) -> Ints:
        """Return the block that each arm's decisions go to."""
        return np.zeros_like(slots) if self.shared else slots

    def add_decisions(self, slots: Ints, vectors: Floats) -> None:
        """Add decisions to Σ."""
        self.seen.add(self.blocks_of(slots), vectors)

    def add_rewards(self, rewards: Rewards, vectors: Floats, weights: Floats) -> None:
        """Add rewards to b."""
        blocks, first = self.blocks_of(rewards.slots), rewards.first
        self.b += summed_by(blocks, vectors * (weights * (rewards.values - rewards.previous))[:, None], len(self.b))
        if self.rewarded:
            self.rewarded.add(blocks[first], vectors[first] * np.sqrt(weights[first, None]))

    def predict(self, theta: Floats, vectors: Floats) -> tuple[Floats, Floats]:
        """Return θ·x and xᵀΣ⁻¹x, each as [requests, arms].

        `vectors` is [requests, d] for a model per arm, and [requests, arms, d] for a shared one.
        """
        if vectors.ndim == 2:
            return vectors.dot(theta.T), self.seen.leverage(vectors)
        mean, leverage = self.predict(theta, vectors.reshape(-1, vectors.shape[-1]))
        return mean.reshape(len(vectors), -1), leverage.reshape(len(vectors), -1)

    def _grams(self) -> list[Gram]:
        return [self.seen, self.rewarded] if self.rewarded else [self.seen]
