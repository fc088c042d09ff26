"""From scores to the chance of each arm, and from chances to arms."""

import numpy as np

from optimist.arrays import Bools, Floats, Ints
from optimist.policies.base import Choices, Query


def best_of(scores: Floats, eligible: Bools) -> Floats:
    """The chance of each arm, along the last axis, when the highest eligible score wins and ties break at random."""
    scores = np.where(eligible, scores, -np.inf)
    leaders = scores == scores.max(axis=-1, keepdims=True)
    chances: Floats = leaders / leaders.sum(axis=-1, keepdims=True)
    return chances


def draw(chances: Floats, query: Query, rng: np.random.Generator) -> Ints:
    """One arm for each request, from [requests, arms] chances."""
    cumulative = chances.cumsum(axis=1)
    arms: Ints = (cumulative > rng.random((query.size, 1)) * cumulative[:, -1:]).argmax(axis=1)
    for request, arm in query.imposed.items():
        arms[request] = arm
    return arms


def drawn_choices(chances: Floats, query: Query, mean: Floats, bonus: Floats, rng: np.random.Generator) -> Choices:
    """Serve every request, for a policy whose [arms] means and bonuses pending decisions do not move."""
    chances = np.broadcast_to(chances, (query.size, len(mean)))
    arms = draw(chances, query, rng)
    own = chances[np.arange(query.size), arms]
    return Choices(arms.tolist(), own.tolist(), bonus[arms].tolist(), [0.0] * query.size, mean, bonus)
