"""Policies that score arms with a linear model of the request's features."""

import numpy as np

from optimist.arrays import Bools, Floats, Ints
from optimist.policies.base import Choices, Query
from optimist.stats.linear import Linear

# Requests share one Σ⁻¹ until the choices among them would have multiplied some det Σ by about 1 + this.
# That is the "rarely switching" rule of Abbasi-Yadkori, Pál and Szepesvári (2011, section 5.1).
MOST_LEVERAGE = 0.25


def best_of(scores: Floats, eligible: Bools) -> Floats:
    """The chance of each arm when the highest eligible score wins and ties break at random."""
    scores = np.where(eligible, scores, -np.inf)
    leaders = scores == scores.max(axis=1, keepdims=True)
    chances: Floats = leaders / leaders.sum(axis=1, keepdims=True)
    return chances


def draw(chances: Floats, query: Query, rng: np.random.Generator) -> Ints:
    """One arm for each request, from a row of chances each."""
    cumulative = chances.cumsum(axis=1)
    arms: Ints = (cumulative > rng.random((query.size, 1)) * cumulative[:, -1:]).argmax(axis=1)
    for request, arm in query.imposed.items():
        arms[request] = arm
    return arms


def while_current(
    linear: Linear, query: Query, arms: Ints, chances: Floats, mean: Floats, bonus: Floats, leverage: Floats
) -> Choices:
    """Keep the choices up to the one after which the model has to be brought up to date."""
    requests = np.arange(query.size)
    spent: dict[int, float] = {}
    size = 0
    for block, amount in zip(linear.blocks_of(arms).tolist(), leverage[requests, arms].tolist(), strict=True):
        size += 1
        spent[block] = total = spent.get(block, 0.0) + amount
        if total > MOST_LEVERAGE:
            break
    chosen = requests[:size], arms[:size]
    gaps = np.where(query.eligible, mean, -np.inf).max(axis=1)[:size] - mean[chosen]
    return Choices(
        arms[:size].tolist(),
        chances[chosen].tolist(),
        bonus[chosen].tolist(),
        gaps.tolist(),
        mean[0],
        bonus[0],
    )
