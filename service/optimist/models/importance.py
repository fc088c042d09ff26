"""What a model with features has learned, in the user's own names."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from optimist.arrays import Bools, Floats
from optimist.features.encoder import Dimension
from optimist.schema.statistics import Importance
from optimist.stats.regression import Regression

Pair = tuple[str, str]  # a feature of the context and one of the action. Either may be empty


def drivers(effects: Iterable[tuple[Pair, Floats]], arm: int, eligible: Bools) -> dict[str, float]:
    """Return what each pair of features adds to an arm's mean, beyond what it adds to the average eligible arm's."""
    leads: dict[str, float] = defaultdict(float)
    for pair, by_arm in effects:
        if any(pair) and (lead := float(by_arm[arm] - by_arm[eligible].mean())):
            leads[" × ".join(filter(None, pair))] += lead
    return dict(leads)


def spreads(
    regression: Regression, dimensions: list[Dimension], totals: Floats, count: float
) -> list[tuple[Pair, Floats]]:
    """Return the variance that each pair of features adds to the differences between actions.

    `totals` is the sum of the vectors of all `count` decisions.
    """
    theta, count = regression.theta(), max(count, 1e-9)
    if len(theta) > 1:
        theta = theta - theta.mean(axis=0)
    covariance = regression.seen.outer.sum(axis=0) / count - np.outer(totals, totals) / count**2
    terms, places = covariance * (theta.T @ theta) / len(theta), defaultdict(list)
    for place, dimension in enumerate(dimensions):
        if dimension.features[1] or not regression.shared:
            places[dimension.features].append(place)
    return [(pair, terms[np.ix_(own, own)].sum()) for pair, own in places.items()]


def shares(variances: Iterable[tuple[Pair, Floats]]) -> list[Importance]:
    """Return each feature's share of such variances, largest first. The two of a pair get half each."""
    totals: dict[str, float] = defaultdict(float)
    for pair, variance in variances:
        for feature in filter(None, pair if variance > 0 else ()):
            totals[feature] += float(variance) / sum(map(bool, pair))
    total = sum(totals.values())
    return [Importance(feature=name, share=totals[name] / total) for name in sorted(totals, key=lambda n: -totals[n])]
