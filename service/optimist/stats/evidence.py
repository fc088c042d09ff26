"""Each arm's decisions and rewards, as policies see them."""

import copy
from typing import NamedTuple, Self

import numpy as np

from optimist.arrays import Floats, Ints, padded
from optimist.schema.reward import RewardSpec
from optimist.stats.delays import Delays
from optimist.stats.drift import baseline
from optimist.stats.events import Rewards
from optimist.stats.forgetting import Forgetting
from optimist.stats.scale import RewardMoments, RewardScale
from optimist.stats.timeline import CAPACITY, Timeline
from optimist.stored import Stored

# Delay and drift are refitted once the rewards have grown by this factor. A baseline that moves is soon out of date.
REFIT, REFIT_DRIFTING = 1.25, 1.05
MIN_WEIGHT = 0.25
MIN_DRIFT_REWARDS = 8  # fewer cannot show drift
_ALL_KNOWN = np.broadcast_to(1.0, (CAPACITY, 1))


class Corrected(NamedTuple):
    """Each arm's totals, with delay and shared drift taken out."""

    observed: Floats  # a pending decision counts by the probability that its reward would have come by now
    sums: Floats


class Estimates(NamedTuple):
    """Each arm's corrected mean, shrunk toward the pooled one."""

    mean: Floats
    counts: Floats  # the outcomes behind each, the prior's included
    pooled: RewardMoments
    # What each arm's outcomes count for, at most 1. While all rates are low, the arms differ less and so show less.
    weight: Floats | float


class Evidence(Stored):
    """The counts, sums, delays and drift of each arm. Under `half_life_s`, all of them fade."""

    STORED = {
        "decisions": "decisions",
        "rewarded": "rewarded",
        "sums": "sums",
        "forgetting": "forgetting",
        "timeline": "timeline",
        "delays": "delays",
        "scale": "scale",
        "baseline": "_baseline",
        "fitted_on": "_fitted_on",
    }

    def __init__(self, reward: RewardSpec, *, corrects_drift: bool) -> None:
        self.reward, self._corrects_drift = reward, corrects_drift
        self.decisions: Floats = np.zeros(0)  # [arms]
        self.rewarded: Floats = np.zeros(0)
        self.sums: Floats = np.zeros(0)
        self.forgetting = Forgetting()
        self.timeline = Timeline()
        self.delays = Delays()
        self.scale = RewardScale(self.forgetting)
        self._baseline: Floats = np.zeros(CAPACITY)  # by cohort
        self._fitted_on = 0.0  # how many rewards delay and drift were last fitted on

    @property
    def missing_is_zero(self) -> bool:
        """Whether a decision without a reward counts as 0, and is not left out."""
        return self.reward.missing == "zero"

    @property
    def has_pending(self) -> bool:
        """Whether recent decisions count as 0 only in part, because rewards take time."""
        return self.missing_is_zero and not self.delays.are_prompt

    @property
    def observed(self) -> Floats:
        """How many outcomes each arm's plain mean rests on."""
        return self.decisions if self.missing_is_zero else self.rewarded

    @property
    def response_rate(self) -> float:
        """The share of decisions that the means can be expected to rest on."""
        return 1.0 if self.missing_is_zero else float((self.rewarded.sum() + 1) / (self.decisions.sum() + 1))

    def trials(self, now: float) -> Floats:
        """Count each arm's decisions that are in its mean, or may yet be."""
        if self.missing_is_zero:
            return self.decisions
        closed = self.timeline.times < now - self.reward.window_s
        trials: Floats = np.maximum(self.decisions - closed @ (self.timeline.decisions - self.timeline.rewarded), 0)
        return trials

    def outcomes(self, now: float) -> tuple[Floats, Floats]:
        """Return the share of outcomes that are known, and the counts that it applies to, by cohort and arm."""
        timeline = self.timeline
        if not self.has_pending:
            return _ALL_KNOWN[: timeline.size], timeline.decisions if self.missing_is_zero else timeline.rewarded
        return timeline.known_shares(self.delays.arrived_by(now - timeline.times)), timeline.decisions

    def unsettled(self, now: float) -> float:
        """Estimate how many decisions count as 0 only because their rewards, though prompt, have yet to come."""
        if self.has_pending or not self.missing_is_zero:
            return 0.0
        if not self.rewarded.any():
            return float(self.decisions.sum())
        timeline = self.timeline
        recent = slice(int(timeline.times.searchsorted(now - self.delays.longest)), None)
        decisions_a_reward = self.decisions.sum() / (self.rewarded.sum() + 1)
        return max(float(timeline.decisions[recent].sum() - timeline.rewarded[recent].sum() * decisions_a_reward), 0.0)

    def corrected(self, now: float) -> Corrected:
        """Return each arm's totals, with delay and shared drift taken out."""
        shares, counts = self.outcomes(now)
        known = shares * counts if self.has_pending else counts
        sums = self.sums - self._baseline[: len(known)] @ known if self._is_drifting else self.sums
        return Corrected(np.maximum(np.add.reduce(known), self.rewarded), sums)

    def estimates(self, now: float) -> Estimates:
        """Estimate each arm's mean reward."""
        observed, sums = self.corrected(now)
        pooled = self.scale.moments(observed.sum())
        counts = observed + pooled.prior
        weight: Floats | float = 1.0
        if self._is_drifting:
            # Differences between arms scale with the variance, which moves by this share for each unit of baseline.
            slope = pooled.skew / pooled.variance
            then, latest = 1 + slope * (self.sums - sums) / counts, 1 + slope * self._baseline.item(-1)
            weight = (then / max(latest, 1)).clip(MIN_WEIGHT, 1)
        return Estimates((sums + pooled.prior * pooled.mean) / counts, counts, pooled, weight)

    def fork(self) -> Self:
        """Return a copy whose `decisions` can be added to without touching this one's."""
        fork = copy.copy(self)
        fork.decisions = self.decisions.copy()
        return fork

    def grow(self, arms: int) -> None:
        """Make room for that many arms."""
        self.decisions, self.rewarded, self.sums = (padded(a, arms) for a in self._totals())
        self.timeline.grow(arms)
        self.delays.grow(arms)

    def clear(self, slot: int) -> None:
        """Discard one arm's decisions, rewards and delays."""
        self.drop_cohorts(slot, self.timeline.size)
        self.delays.clear(slot)

    def drop_cohorts(self, slot: int, count: int) -> None:
        """Discard one arm's decisions and rewards in that many of the oldest cohorts."""
        timeline = self.timeline
        squares, decisions = timeline.squares.sum(), timeline.decisions[:, slot].sum()
        timeline.clear(slot, count)
        self.scale.clear(slot, timeline.squares.sum() / squares if squares > 0 else 1.0)
        for totals, cells in zip(self._totals(), (timeline.decisions, timeline.rewarded, timeline.sums), strict=True):
            totals[slot] = cells[:, slot].sum()
        self.delays.fade(self.decisions[slot] / max(decisions, 1e-100), slot)
        self._fitted_on, self._baseline[:] = 0, 0

    def advance(self, at: float) -> float:
        """Fade everything up to that time, and return the factor. This comes before anything is added at `at`."""
        factor = self.forgetting.advance(at)
        if factor != 1:
            for totals in self._totals():
                totals *= factor
            self._fitted_on *= factor
            for part in (self.timeline, self.delays, self.scale):
                part.fade(factor)
        return factor

    def open_cohort(self, at: float) -> Ints | None:
        """Start a new cohort, and return what `Timeline.merge` did, if there had to be a merge."""
        firsts = None
        if self.timeline.is_full:
            firsts = self.timeline.merge(self.timeline.decisions.sum(axis=1))
            self._fit(at)
        self.timeline.open_cohort(at)
        return firsts

    def add_decisions(self, slots: Ints, weights: Floats | None, *, are_imported: bool) -> None:
        """Add decisions to the newest cohort. Each counts as 1, or as its weight."""
        self.decisions += self.timeline.add_decisions(slots, weights, are_imported=are_imported)

    def scale_decisions(self, factors: Floats) -> None:
        """Scale each arm's decisions, in all its cohorts."""
        self.decisions *= factors
        self.timeline.scale_decisions(factors)

    def add_delays(self, rewards: Rewards, arrived_at: Floats) -> None:
        """Note how long the first rewards of decisions took, before they are added."""
        weights = self.forgetting.weights(rewards.decided_at) * (rewards.first & (rewards.values != 0))
        self.delays.add(rewards.slots, arrived_at - rewards.decided_at, weights)

    def add_rewards(self, at: float, rewards: Rewards, imported: Floats | None) -> None:
        """Add rewards. `imported` gives the counts of imported rows."""
        weights = self.forgetting.weights(rewards.decided_at)
        if imported is not None:
            weights *= imported
        rewarded, sums = weights * rewards.first, weights * (rewards.values - rewards.previous)
        np.add.at(self.rewarded, rewards.slots, rewarded)
        np.add.at(self.sums, rewards.slots, sums)
        squares = sums * (rewards.values + rewards.previous)
        self.timeline.add_rewards(rewards.decided_at, rewards.slots, rewarded, sums, squares)
        if self.rewarded.sum() > (REFIT_DRIFTING if self._is_drifting else REFIT) * self._fitted_on:
            self._fit(at)

    def _totals(self) -> tuple[Floats, Floats, Floats]:
        return self.decisions, self.rewarded, self.sums

    @property
    def _is_drifting(self) -> bool:
        return self._baseline.item(0) != 0  # a baseline is fitted for every cohort, or for none

    def _fit(self, now: float) -> None:
        timeline = self.timeline
        self._fitted_on = float(self.rewarded.sum())
        if self.missing_is_zero:
            self.delays.fit(now - timeline.times, timeline.decisions - timeline.imported, self.reward.window_s)
        if self._corrects_drift and (self._fitted_on >= MIN_DRIFT_REWARDS or self._is_drifting):
            self._fit_drift(now)

    def _fit_drift(self, now: float) -> None:
        timeline = self.timeline
        shares, counts = self.outcomes(now)
        observed = (shares * counts).sum(axis=0)
        # An arm with large orders is noisier than the rest, and its luck would pass for drift.
        squares, means = (part.sum(axis=0) / (observed + 1) for part in (timeline.squares, timeline.sums))
        variances = np.maximum(squares - means**2, self.scale.moments(float(observed.sum())).variance)
        # So would an error in the delays, in a cohort whose rewards are still coming in.
        complete = shares > 0.95
        fitted = baseline(complete * shares * counts, complete * timeline.sums, variances)
        self._baseline = np.append(fitted, np.full(CAPACITY - len(fitted), fitted[-1]))
