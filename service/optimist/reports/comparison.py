"""Compares the arms, over the trials and the times in which they can be compared."""

from typing import Literal

import numpy as np

from optimist.arrays import Bools, Floats, Ints
from optimist.models.model import Model
from optimist.reports.measure import Measure
from optimist.reports.pending import closed_counts, with_pending
from optimist.reports.sequences import Intervals, differences, means
from optimist.stats.history import MIXED, Cells, History, Kind, stretches

ALPHA = 0.05
MIN_STRETCH = 50  # trials. Requests that came one at a time have a cohort each, where nothing could be compared

Basis = Literal["randomised", "same_time", "none"]


class Comparison:
    """An experiment's arms at one moment, on one measure: the level of each, and how they differ."""

    def __init__(self, measure: Measure, now: float, *, pools_traffic: bool = False) -> None:
        """With `pools_traffic`, the policy's own trials are used beside a holdout's wherever they can be compared."""
        self.measure, self._now, history = measure, now, measure.history
        self.basis, self._cells = _basis(measure, pools_traffic)
        self.slots = _contenders(measure.model)
        if self.basis == "none":
            firsts = np.arange(min(history.timeline.size, 1))
        else:
            firsts = strata(history, by_version=self.basis == "randomised")
        self.outcomes = with_pending(measure, now, self._cells, self.slots).joined(firsts)
        # Between which strata anything may have changed: at an edit, or anywhere if randomised trials can afford that.
        self.breaks: Bools = (np.diff(history.versions[firsts]) != 0) | (self.basis == "randomised")
        self._trials: Floats = np.add.reduceat(self._cells.trials, firsts)
        plans = history.plans * self._cells.trials.sum(axis=1, keepdims=True)
        self._plans = np.ones_like(self._trials) if self.basis == "none" else np.add.reduceat(plans, firsts)

    @property
    def closes_at(self) -> float | None:
        """When the first trial has had a whole reward window. None if there is no trial."""
        return self._closes_at(self._cells.trials.sum(axis=1))

    def pooled(self) -> Comparison:
        """Return the comparison that uses all the traffic that it soundly can."""
        is_same = self.basis != "randomised" or _basis(self.measure, pools_traffic=True)[0] == self.basis
        return self if is_same else Comparison(self.measure, self._now, pools_traffic=True)

    def beside(self, slot: int, alpha: float) -> Intervals:
        """Return how much more each arm earns than that one. Each end is wrong with a chance of half of `alpha`."""
        return differences(self.outcomes, self.outcomes.of(slot), self.measure.size, alpha)

    def unbeaten_by(self, leader: int, slots: Ints) -> list[int]:
        """List those of some arms that the leader has not been shown to beat.

        A wrong winner must beat every other arm at once. That is likeliest where just two are tied for best, and each
        of those beats the other with a chance of α / 2.
        """
        leads = self.beside(leader, ALPHA)
        return [slot for slot in slots.tolist() if slot != leader and leads.value[slot] + leads.above[slot] >= 0]

    def waiting(self) -> dict[int, float]:
        """Return when each contender's first window closes, for those that have trials but none closed."""
        trials = self._cells.trials
        closed = closed_counts(self.measure, self._now, trials)
        times = {slot: self._closes_at(trials[:, slot]) for slot in self.slots.tolist() if not closed[slot]}
        return {slot: at for slot, at in times.items() if at}

    def _closes_at(self, trials: Floats) -> float | None:
        starts = self.measure.history.timeline.starts[trials > 0]
        return starts.item(0) + self.measure.open_s if len(starts) else None

    def levels(self) -> tuple[Intervals, Floats]:
        """Return each arm's mean over the times when all contenders ran, and the trials that it rests on.

        An arm that had few or no trials in some of those times is placed by its difference from the busiest arm.
        """
        outcomes, size, alpha = self.outcomes, self.measure.size, ALPHA / max(len(self.measure.model.names), 1)
        if self.basis == "none" or not outcomes.counts.any():
            return means(outcomes, np.ones(len(self._trials)), size, alpha), self._trials.sum(axis=0)
        counts = outcomes.counts.sum(axis=0)
        served = self.slots[counts[self.slots] > 0] if counts[self.slots].any() else np.flatnonzero(counts)
        busiest = int(served[counts[served].argmax()])
        plans = np.maximum(self._plans, 1e-100)
        # The harmonic mean of the planned shares, relative to the busiest arm's: 0 unless all were being served.
        evenness = (self._plans[:, served] > 0).all(axis=1) / (plans[:, [busiest]] / plans[:, served]).mean(axis=1)
        is_common = evenness > 0 if evenness @ outcomes.counts[:, busiest] else self._plans[:, busiest] > 0
        weights = outcomes.counts[:, busiest] * (evenness if evenness @ outcomes.counts[:, busiest] else 1)
        direct, leads = means(outcomes, weights, size, alpha), differences(outcomes, outcomes.of(busiest), size, alpha)
        placed = Intervals(
            direct.value[busiest] + leads.value,
            np.hypot(direct.below[busiest], leads.below),
            np.hypot(direct.above[busiest], leads.above),
            leads.effective_trials / (1 + leads.effective_trials / direct.effective_trials[busiest]),
        )
        # Where both would do, the arm's own mean is the plainer figure.
        is_direct = direct.effective_trials >= (0 if self.basis == "randomised" else placed.effective_trials)
        is_direct &= direct.effective_trials > 0
        placed_trials: Floats = (self._plans[:, busiest] > 0) @ self._trials
        trials = np.where(is_direct, is_common @ self._trials, placed_trials)
        return Intervals(*np.where(is_direct, direct, placed)), trials


def strata(history: History, *, by_version: bool) -> Ints:
    """Return the first cohort of each stratum. No stratum spans an edit.

    Randomised trials are alike throughout a version. Others are alike only within a short stretch of time.
    """
    versions = history.versions
    short = stretches(history.groups().trials.sum(axis=1), MIN_STRETCH)
    edits = np.flatnonzero(np.diff(versions, prepend=-1))
    return np.union1d(edits, short[versions[short] == MIXED] if by_version else short)


def _basis(measure: Measure, pools_traffic: bool) -> tuple[Basis, Cells]:
    """Return the soundest trials that there are enough of."""
    model, history, config = measure.model, measure.history, measure.model.config
    randomised, unrestricted = history.arms(Kind.RANDOM), history.arms(Kind.RANDOM, Kind.ADAPTIVE)
    if unrestricted.trials.any():
        if pools_traffic and not model.has_features and history.arms(Kind.ADAPTIVE).trials.any():
            return "same_time", unrestricted
        if config.holdout or randomised.trials.sum() > (0 if model.has_features else unrestricted.trials.sum() / 20):
            return "randomised", randomised
        if not model.has_features:  # with features, each arm gets a different kind of visitor
            return "same_time", unrestricted
    return "none", history.arms(*Kind)


def _contenders(model: Model) -> Ints:
    """Return the slots of the arms being served or, if that is only one, of the paused arms too."""
    if model.definition.brings_actions:
        return np.zeros(0, np.intp)
    arms = model.learner.arms
    return np.flatnonzero(arms.playable if arms.playable.sum() > 1 else [name in arms.values for name in arms.ids])
