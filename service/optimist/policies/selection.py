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
    scores = _among(scores, eligible)
    leaders = (scores == np.maximum.reduce(scores, -1, keepdims=True)).astype(float)
    has_ties = np.count_nonzero(leaders) * leaders.shape[-1] > leaders.size
    probabilities: Floats = leaders / leaders.sum(axis=-1, keepdims=True) if has_ties else leaders
    return probabilities


def draw(probabilities: Floats, round_: Round, rng: np.random.Generator) -> Ints:
    """Return one arm for each request, from [requests, arms] probabilities."""
    if np.count_nonzero(probabilities) == round_.size:  # nothing is left to chance
        arms: Ints = probabilities.argmax(1)
    else:
        cumulative = probabilities.cumsum(axis=1)
        arms = (cumulative > rng.random((round_.size, 1)) * cumulative[:, -1:]).argmax(axis=1)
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
    arms = draw(probabilities, round_, rng).tolist()
    if round_.size > 1:
        del arms[_current_for(arms, predictions, round_, shares_regression, response_rate) :]
    # What each decision gives up in one draw from the posterior. Summed, that estimates the regret.
    sample = predictions.mean + predictions.errors * rng.standard_normal(predictions.mean.shape)
    best = np.maximum.reduce(_among(sample, round_.eligible), 1).tolist()
    selection = Selection(arms, [], [], [], predictions.mean[0], bonus[0])
    for cell in enumerate(arms):
        selection.probabilities.append(probabilities.item(cell))
        selection.bonuses.append(bonus.item(cell))
        selection.gaps.append(best[cell[0]] - sample.item(cell))
    return selection


def _among(scores: Floats, eligible: Bools) -> Floats:
    """Return the scores with −∞ for the arms that are not eligible. Looking at the bytes is far quicker than `all`."""
    return np.where(eligible, scores, -np.inf) if 0 in eligible.tobytes() else scores


def _current_for(
    arms: list[int], predictions: Predictions, round_: Round, is_shared: bool, response_rate: float
) -> int:
    """Count the decisions up to the one after which the model must be updated."""
    size, leverage = len(arms), list(map(predictions.leverage.item, enumerate(arms)))
    if predictions.sparse_variance is not None:  # that part shrinks only with decisions on the same action
        sparse = predictions.sparse_variance[np.arange(size), arms] / predictions.noise
        leverage, ids = (leverage - sparse).tolist(), [each[arm] for each, arm in zip(round_.ids, arms, strict=True)]
        size = _count_within(ids, sparse.clip(max=MAX_LEVERAGE / SAME_ACTION).tolist(), MAX_LEVERAGE)
    return min(size, _count_within([0] * len(arms) if is_shared else arms, leverage, MAX_LEVERAGE / response_rate))


def _count_within(blocks: Sequence[Hashable], amounts: list[float], limit: float) -> int:
    """Count the rows up to the first one that takes its block's total past the limit."""
    totals: dict[Hashable, float] = {}
    for row, block in enumerate(blocks):
        totals[block] = total = totals.get(block, 0.0) + amounts[row]
        if total > limit:
            return row + 1
    return len(blocks)
