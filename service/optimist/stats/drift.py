"""Finds swings and trends that all arms share.

An arm that was last tried at night would otherwise look worse than one that also had the day. The model is
reward = arm's level + baseline(time), where the baseline is a random walk whose pace the data decides.
"""

import numpy as np

from optimist.arrays import Floats

# The log-likelihood that a walk must gain over a flat baseline. A walk that is only noise costs reward too.
MIN_LOG_LIKELIHOOD_GAIN = 1.5

# The paces that are tried: the variance of the walk's slowest shape, next to that of the noise in measuring it.
PACES = np.geomspace(0.5, 1e6, 32)[:, None]


def baseline(counts: Floats, sums: Floats, variances: Floats) -> Floats:
    """Return the baseline in each cohort, from [cohorts, arms] totals and each arm's variance.

    Zero unless it is evident.
    """
    variance = variances.min()  # the unit, in which a noisier arm's outcomes count for less
    counts, sums = counts * (variance / variances), sums * (variance / variances)
    totals, sizes = np.maximum(counts.sum(axis=0), 1e-9), counts.sum(axis=1)
    # What the data says about the baseline, once each arm's own level is accounted for.
    signal = (sums.sum(axis=1) - counts @ (sums.sum(axis=0) / totals)) / variance**0.5
    information = np.diag(sizes) - (counts / totals) @ counts.T

    # [cohorts, steps]: what each step of the walk adds to each cohort. Time is measured by the traffic.
    walk = np.tri(len(sizes)) * np.sqrt(np.diff(sizes.cumsum() - sizes / 2, prepend=0).clip(0))
    # The walk as shapes that are independent both before and after the data, so that every pace is cheap to try.
    precisions, rotation = np.linalg.eigh(walk.T @ information @ walk)
    if precisions[-1] < 1e-6:
        return np.zeros(len(sizes))
    shapes = walk @ rotation / precisions[-1] ** 0.5
    projections = signal @ shapes
    inflation = 1 + PACES * precisions.clip(0) / precisions[-1]  # [paces, shapes]: of each projection's variance
    gains = (PACES * projections**2 / inflation - np.log(inflation)).sum(axis=1) / 2
    best = gains.argmax()
    if gains[best] < MIN_LOG_LIKELIHOOD_GAIN:
        return np.zeros(len(sizes))
    fitted: Floats = shapes @ (PACES[best] * projections / inflation[best]) * variance**0.5
    return fitted - float(fitted @ sizes / sizes.sum())
