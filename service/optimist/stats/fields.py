"""The fields of the sparse model, and how much each of them matters.

A field is a pair of features, one of the action and one of the context, either of which may be the constant. Its cells
share a prior variance, which is fitted to them. A field that does not matter then costs no exploration and no time.
"""

from enum import IntEnum

import numpy as np

from optimist.arrays import Floats, Ints

# The indexes of one side's features. They are part of the stored format.
PADDING, CONSTANT, ITEM, FIRST_CATEGORY, FIRST_NUMBER, FEATURES = 0, 1, 2, 3, 40, 80

# Prior variances of the log-odds, before any evidence: of an item, of all its features together, and of all their
# crosses with the context together. Each is given with how far off its logarithm may be.
ITEM_PRIOR, FEATURES_PRIOR, CROSSES_PRIOR = (0.35, 0.8), (0.15, 1.5), (0.05, 3.0)
MIN_VARIANCE = 0.002  # a field with less is left out of predictions
# Cells that learn from the same decisions overshoot by about the sum of their variances, so that is held to this.
MAX_TOTAL_VARIANCE = 4.0
CENTRING_REWARDS = 3.0
_GRID = 2.0 ** np.arange(-13, 2)


class Role(IntEnum):
    """What a field's cells stand for."""

    NONE = 0
    ITEM = 1  # an item's own merit, beyond its categories'
    CATEGORY = 2  # the merit of one of those
    ITEM_IN_CONTEXT = 3
    CONTEXT = 4  # moves all actions alike
    OTHER = 5


def _roles() -> Ints:
    roles = np.full((FEATURES, FEATURES), Role.OTHER)
    roles[ITEM], roles[CONSTANT] = Role.ITEM_IN_CONTEXT, Role.CONTEXT
    roles[ITEM, CONSTANT], roles[FIRST_CATEGORY:FIRST_NUMBER, CONSTANT] = Role.ITEM, Role.CATEGORY
    roles[PADDING] = roles[:, PADDING] = roles[CONSTANT, CONSTANT] = Role.NONE
    return roles.ravel()


ROLES = _roles()  # by field: the action's feature times `FEATURES`, plus the context's
ITEM_FIELD = ITEM * FEATURES + CONSTANT
IS_MERIT = np.isin(ROLES, [Role.ITEM, Role.CATEGORY])


def priors(action_tokens: float, context_tokens: float) -> Floats:
    """Return each field's prior variance and how far off it may be, where decisions have about that many tokens."""
    features, contexts = max(action_tokens - 2, 1), max(context_tokens - 1, 1)
    table = np.empty((FEATURES, FEATURES, 2))
    table[:] = CROSSES_PRIOR[0] / max(action_tokens - 1, 1) / contexts, CROSSES_PRIOR[1]
    table[:, CONSTANT] = FEATURES_PRIOR[0] / features, FEATURES_PRIOR[1]
    table[CONSTANT] = FEATURES_PRIOR[0] / contexts, CROSSES_PRIOR[1]
    table[ITEM, CONSTANT] = ITEM_PRIOR
    return table.reshape(-1, 2).T


def fitted_variances(prior: Floats, fields: Ints, rewards: Floats, expected: Floats, strength: float) -> Floats:
    """Return each field's variance, given its cells' rewards and how many were expected without them.

    It is the posterior mean of the logarithm, under the gamma–Poisson likelihood with Stirling's formula.
    A cell's prior is worth `strength` ÷ variance rewards.
    """
    used, places = np.unique(fields, return_inverse=True)
    # What all the cells of a field have in common could as well belong to the base rate, so it does not count.
    shares = 1 / (expected + CENTRING_REWARDS)
    common = (np.bincount(places, shares * rewards) + 1e-3) / (np.bincount(places, shares * expected) + 1e-3)
    expected, likelihoods = expected * common[places], []
    for shape in strength / _GRID:
        total = shape + rewards
        each = total * np.log1p((rewards - expected) / (shape + expected)) - np.log1p(rewards / shape) / 2
        each += (1 / (total + 0.1) - 1 / (shape + 0.1)) / 12
        likelihoods.append(np.bincount(places, each, len(used)))
    scores = np.array(likelihoods) - (np.log(_GRID[:, None] / prior[0, used]) / prior[1, used]) ** 2 / 2
    weights = np.exp(scores - scores.max(axis=0))
    variances: Floats = prior[0].copy()
    variances[used] = np.exp(np.log(_GRID) @ weights / weights.sum(axis=0))
    return variances


def limited(variances: Floats, cells: Floats) -> Floats:
    """Return variances within their limits, given each field's cells in one decision. Negligible ones are 0."""
    variances = variances / max(float(variances @ cells) / MAX_TOTAL_VARIANCE, 1)
    variances[IS_MERIT] = variances[IS_MERIT].clip(MIN_VARIANCE)
    variances[(variances < MIN_VARIANCE) | (ROLES == Role.NONE)] = 0
    return variances
