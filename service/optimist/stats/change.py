"""Finds where an arm's rate has shifted, by a likelihood-ratio scan over its cohorts."""

from typing import NamedTuple

import numpy as np

from optimist.arrays import Floats

THRESHOLD = 4.2  # standard errors
MIN_SHIFT = 0.3  # as a share of the larger mean, so that the ordinary swings of a day pass
MIN_REWARDS = 8  # each side of a change has at least as many outcomes as usually bring this many


class Change(NamedTuple):
    """A shift in one arm's rate."""

    slot: int
    cohort: int  # the first after it
    residual: float  # what a decision has earned since, beyond its prediction


def changes(counts: Floats, sums: Floats, squares: Floats, predicted: Floats, rarity: float) -> list[Change]:
    """Return the arms whose rewards have clearly moved, given their sums by [cohorts, arms] and what was predicted."""
    parts = np.array([counts, sums, squares, sums - predicted])
    after = parts[:, ::-1].cumsum(axis=1)[:, ::-1]
    sides = np.array([after[:, :1] - after, after])  # [before and after, parts, cohorts, arms]
    sizes = np.maximum(sides[:, 0], 1e-9)
    means, second_moments, residuals = (sides[:, part] / sizes for part in (1, 2, 3))
    variance = (second_moments - means**2).max(axis=0).clip(1e-100)
    # The rewards must have moved, and in a way that the arm's features do not explain.
    raw, unexplained = means[1] - means[0], residuals[1] - residuals[0]
    shift = np.minimum(abs(raw), abs(unexplained)) * (raw * unexplained > 0)
    is_large = shift > MIN_SHIFT * np.minimum(abs(means).max(axis=0), 2 * np.sqrt(variance))
    scores = (
        shift / np.sqrt(variance * (1 / sizes).sum(axis=0)) * is_large * (sizes.min(axis=0) >= MIN_REWARDS * rarity)
    )
    best = scores.argmax(axis=0).tolist()
    slots = (scores.max(axis=0) > THRESHOLD).nonzero()[0].tolist()
    return [Change(slot, best[slot], residuals.item(1, best[slot], slot)) for slot in slots]
