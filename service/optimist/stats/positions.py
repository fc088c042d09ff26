"""How often each place in a ranking is seen, as learned from the rankings themselves.

A decision's rate is taken to be its arm's factor times its position's. So a decision in a place that is seen a third as
often as the first counts as a third of one.
"""

import numpy as np

from optimist.arrays import Floats, Ints, padded
from optimist.stats.events import Labels, Rewards
from optimist.stored import Stored

REFIT = 1.05  # once the rewards have grown by this factor
STEPS = 5
OPTIMISM = 2.0  # standard errors
# How many rewards it takes to move an arm away from the average, and a position away from the one above it.
ARM_INERTIA, POSITION_INERTIA = 2.0, 4.0
RECENT_DECISIONS = 20
LEAST_SEEN = 0.01
_SHOWN, _EXPECTED, _REWARDED = range(3)


class Positions(Stored):
    """Decisions and rewards by position and arm, and the factor of each position."""

    STORED = {"cells": "_cells", "seen": "seen", "errors": "_errors", "usual": "_usual", "fitted_on": "_fitted_on"}

    def __init__(self) -> None:
        self._cells: Floats = np.zeros((3, 0, 0))  # [parts, positions, arms]
        self.seen: Floats = np.ones(0)  # relative to the first position
        self._errors: Floats = np.zeros(0)  # of the logarithms of those
        self._usual: Floats = np.zeros((2, 0))  # the weight and the sum of the recent merits of each arm
        self._fitted_on = 0.0

    def grow(self, arms: int) -> None:
        """Make room for that many arms."""
        self._cells, self._usual = padded(self._cells, arms, axis=2), padded(self._usual, arms, axis=1)

    def fade(self, factor: float, slots: int | slice = slice(None)) -> None:
        """Scale down what has been counted."""
        self._cells[:, :, slots] *= factor
        self._fitted_on = min(self._fitted_on, float(self._cells[_REWARDED].sum()))

    @property
    def weights(self) -> Floats:
        """What a decision in each position counts for in learning.

        While the order stands still, a position cannot be told from its arm. The arm gets the benefit of that doubt, so
        that it is tried higher up.
        """
        weights: Floats = self.seen * np.exp(-OPTIMISM * self._errors)
        return weights

    def unseen(self) -> Floats:
        """Return how many of each arm's decisions are taken not to have been seen."""
        unseen: Floats = (1 - self.seen) @ self._cells[_SHOWN]
        return unseen

    def add_decisions(self, slots: Ints, labels: list[Labels], counts: Floats | None) -> Floats | None:
        """Count decisions, and return the weight of each. None if no decision is part of a ranking."""
        positions = np.array([each.position for each in labels])
        if not positions.any():
            return None
        if (new := (lowest := int(positions.max())) - len(self.seen)) > 0:
            self._cells = padded(self._cells, lowest, axis=1)
            self._errors = padded(self._errors, lowest)
            self.seen = np.append(self.seen, np.full(new, self.seen[-1] if len(self.seen) else 1.0))
        shown = (positions > 0) * (1.0 if counts is None else counts)
        np.add.at(self._cells[_SHOWN], (positions - 1, slots), shown)
        np.add.at(self._cells[_EXPECTED], (positions - 1, slots), shown * self._suitability(slots, labels))
        return np.where(positions > 0, self.weights[positions - 1], 1.0)

    def add_rewards(self, rewards: Rewards, weights: Floats) -> Floats | None:
        """Count rewards. If the factors are then fitted again, return how that changes each arm's total weight."""
        positions = np.array([each.position for each in rewards.labels or ()])
        if not positions.any() or positions.max() > len(self.seen):
            return None
        counted = weights * (rewards.first & (rewards.values != 0) & (positions > 0))
        np.add.at(self._cells[_REWARDED], (positions - 1, rewards.slots), counted)
        if (total := float(self._cells[_REWARDED].sum())) <= REFIT * self._fitted_on:
            return None
        before, self._fitted_on = self.weights, total
        self._fit()
        changes: Floats = (self.weights - before) @ self._cells[_SHOWN]
        return changes

    def _suitability(self, slots: Ints, labels: list[Labels]) -> Floats:
        """Return how much better each request suits its arm than the arm's other recent requests did.

        An arm's overall merit is left to its own factor, since the model's opinion of it is confounded with position.
        """
        merits = np.array([each.merit for each in labels])
        if not merits.any():
            return np.ones(len(labels))
        self._usual *= np.minimum(RECENT_DECISIONS / (self._usual[0] + 1e-9), 1)
        self._usual += [np.bincount(slots, each, self._usual.shape[1]) for each in (merits > 0, merits)]
        weights, sums = self._usual[:, slots]
        relative: Floats = np.where(merits > 0, merits * weights / (sums + 1e-100), 1.0)
        return relative

    def _fit(self) -> None:
        """Fit the positions' factors by Newton's method, with the arms' profiled out. Each has a gamma prior."""
        _, expected, rewarded = self._cells
        seen, by_arm = self.seen, rewarded.sum(axis=0) + ARM_INERTIA
        for _ in range(STEPS):
            exposure = seen @ expected
            rates = by_arm / (exposure + ARM_INERTIA * exposure.sum() / rewarded.sum() + 1e-9)
            fitted, prior = seen[1:, None] * expected[1:] * rates, POSITION_INERTIA * seen[1:] / seen[:-1]
            totals = fitted.sum(axis=1) + prior
            covariance = np.linalg.inv(np.diag(totals) - fitted / np.maximum(by_arm, exposure * rates) @ fitted.T)
            step = covariance @ (rewarded[1:].sum(axis=1) + POSITION_INERTIA - totals)
            seen = np.maximum(seen * np.exp(np.append(0, step.clip(-0.5, 0.5))), LEAST_SEEN)
        self.seen, self._errors = seen, np.append(0, np.sqrt(np.diag(covariance))).clip(max=1)
