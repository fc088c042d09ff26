"""From scores to the probability of each arm, and from probabilities to arms."""

from collections.abc import Hashable, Sequence

import numpy as np

from optimist.arrays import Bools, Floats, Ints
from optimist.policies.base import ContextualPolicy, Predictions, Round, Selection

# Requests share one Σ⁻¹ until the decisions among them would have multiplied some det Σ by about 1 + this.
# That is the "rarely switching" rule of Abbasi-Yadkori, Pál and Szepesvári (2011).
MAX_LEVERAGE = 0.25
SAME_ACTION = 4  # however little is known of an action, this many requests of a round may get it


def best_of(scores: Floats, eligible: Bools) -> Floats:
    """Return the probability of each arm, along the last axis, when the highest eligible score wins and ties break at
    random.
    """
    scores = np.where(eligible, scores, -np.inf)
    leaders = scores == scores.max(axis=-1, keepdims=True)
    probabilities: Floats = leaders / leaders.sum(axis=-1, keepdims=True)
    return probabilities


def draw(probabilities: Floats, round_: Round, rng: np.random.Generator) -> Ints:
    """Return one arm for each request, from [requests, arms] probabilities."""
    cumulative = probabilities.cumsum(axis=1)
    arms: Ints = (cumulative > rng.random((round_.size, 1)) * cumulative[:, -1:]).argmax(axis=1)
    for request, arm in round_.imposed.items():
        arms[request] = arm
    return arms


def drawn_selection(
    probabilities: Floats, round_: Round, mean: Floats, bonus: Floats, rng: np.random.Generator
) -> Selection:
    """Serve every request, for a policy whose [arms] means and bonuses pending decisions do not move."""
    probabilities = np.broadcast_to(probabilities, (round_.size, len(mean)))
    arms = draw(probabilities, round_, rng)
    own = probabilities[np.arange(round_.size), arms]
    return Selection(arms.tolist(), own.tolist(), bonus[arms].tolist(), [0.0] * round_.size, mean, bonus)


def contextual_selection(
    policy: ContextualPolicy,
    predictions: Predictions,
    round_: Round,
    rng: np.random.Generator,
    *,
    shares_regression: bool,
    response_rate: float,
) -> Selection:
    """Draw arms as the policy weighs them, and keep them up to the one after which the model must be updated."""
    probabilities, bonus = policy.probabilities_and_bonuses(predictions, round_, rng)
    arms, requests = draw(probabilities, round_, rng), np.arange(round_.size)
    blocks = [0] * round_.size if shares_regression else arms.tolist()
    leverage = predictions.leverage[requests, arms]
    size = round_.size
    if predictions.sparse_variance is not None:  # that part shrinks only with decisions on the same action
        sparse = predictions.sparse_variance[requests, arms] / predictions.noise
        leverage, ids = leverage - sparse, [each[arm] for each, arm in zip(round_.ids, arms.tolist(), strict=True)]
        size = _count_within(ids, sparse.clip(max=MAX_LEVERAGE / SAME_ACTION).tolist(), MAX_LEVERAGE)
    size = min(size, _count_within(blocks, leverage.tolist(), MAX_LEVERAGE / response_rate))
    chosen = requests[:size], arms[:size]
    # What each decision gives up in one draw from the posterior. Summed, that estimates the regret.
    sample = predictions.mean + predictions.errors * rng.standard_normal(predictions.mean.shape)
    gaps = np.where(round_.eligible, sample, -np.inf).max(axis=1)[:size] - sample[chosen]
    columns = arms[:size].tolist(), probabilities[chosen].tolist(), bonus[chosen].tolist(), gaps.tolist()
    return Selection(*columns, predictions.mean[0], bonus[0])


def _count_within(blocks: Sequence[Hashable], amounts: list[float], limit: float) -> int:
    """Count the rows up to the first one that takes its block's total past the limit."""
    totals: dict[Hashable, float] = {}
    for count, (block, amount) in enumerate(zip(blocks, amounts, strict=True), 1):
        totals[block] = total = totals.get(block, 0.0) + amount
        if total > limit:
            return count
    return len(blocks)
