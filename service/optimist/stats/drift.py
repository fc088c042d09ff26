"""Finds swings and trends that all arms share.

An arm that was last tried at night would otherwise look worse than one that also had the day. The model is
reward = arm's level + baseline(time), where the baseline is a random walk whose pace the data decides.
"""

import numpy as np

from optimist.arrays import Floats

SIGNIFICANCE = 1.0  # standard deviations


def baseline(counts: Floats, sums: Floats, variance: float) -> Floats:
    """The baseline in each cohort, from [cohorts, arms] totals. It is zero unless the drift is evident."""
    totals = np.maximum(counts.sum(axis=0), 1e-9)
    # What the data says about the baseline, once each arm's own level is accounted for.
    signal = (sums.sum(axis=1) - counts @ (sums.sum(axis=0) / totals)) / variance**0.5
    information = np.diag(counts.sum(axis=1)) - (counts / totals) @ counts.T

    # The score test for a variance component, whose statistic also estimates it.
    sizes = counts.sum(axis=1)
    place = (sizes.cumsum() - sizes / 2) / max(sizes.sum(), 1e-9)  # time, as measured by the traffic
    prior = np.minimum.outer(place, place)
    product = prior @ information
    excess, spread = signal @ prior @ signal - product.trace(), np.vdot(product, product.T)
    if spread < 1e-9 or excess <= SIGNIFICANCE * (2 * spread) ** 0.5:
        return np.zeros(len(counts))
    fitted: Floats = np.linalg.solve(product + spread / excess * np.eye(len(counts)), prior @ signal) * variance**0.5
    return fitted - float(fitted @ sizes / sizes.sum())
