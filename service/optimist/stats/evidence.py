"""Everything that a policy may base a choice on. Under `half_life_s`, all of it fades."""

import copy
from typing import NamedTuple

import numpy as np

from optimist.arrays import Floats, Ints, padded, summed_by
from optimist.schema.reward import RewardSpec
from optimist.stats.calibration import Calibration, Totals
from optimist.stats.delays import Delays
from optimist.stats.drift import baseline
from optimist.stats.events import Rewards
from optimist.stats.forgetting import Forgetting
from optimist.stats.regression import Linear
from optimist.stats.scale import Sizes, Spread
from optimist.stats.timeline import CAPACITY, Timeline
from optimist.stored import Stored

# Delay and drift are refitted once the rewards have grown by this factor. A baseline that moves is soon out of date.
REFIT, REFIT_DRIFTING = 1.25, 1.05
LEAST_WORTH = 0.25


class Corrected(NamedTuple):
    """Each arm's totals, with delay and shared drift taken out."""

    observed: Floats  # a pending decision counts by the chance that its reward would have come by now
    sums: Floats


class Beliefs(NamedTuple):
    """Corrected means, shrunk toward the pooled one."""

    mean: Floats
    counts: Floats  # the outcomes behind each, the prior's included
    pooled: Spread
    # What each arm's outcomes are worth, at most 1. While all rates are low, the arms differ less and so show less.
    worth: Floats | float


class Evidence(Stored):
    STORED = (
        *("decisions", "heard", "sums", "forgetting", "timeline", "delays", "sizes", "linear", "calibration"),
        *("_baseline", "_fitted_on"),
    )

    def __init__(self, reward: RewardSpec) -> None:
        self.reward = reward
        self.decisions: Floats = np.zeros(0)  # [arms]
        self.heard: Floats = np.zeros(0)
        self.sums: Floats = np.zeros(0)
        self.forgetting = Forgetting()
        self.timeline = Timeline()
        self.delays = Delays()
        self.sizes = Sizes(self.forgetting)
        self.linear: Linear | None = None
        self.calibration = Calibration()
        self._baseline: Floats = np.zeros(CAPACITY)  # by cohort
        self._fitted_on = 0.0  # how many rewards delay and drift were last fitted on
        self._theta: Floats | None = None  # set in a fork

    @property
    def silence_is_zero(self) -> bool:
        return self.reward.missing == "zero"

    @property
    def observed(self) -> Floats:
        """How many outcomes each arm's plain mean rests on."""
        return self.decisions if self.silence_is_zero else self.heard

    @property
    def response_rate(self) -> float:
        """The share of decisions that the means can be expected to rest on."""
        return 1.0 if self.silence_is_zero else float((self.heard.sum() + 1) / (self.decisions.sum() + 1))

    def trials(self, now: float) -> Floats:
        """Each arm's decisions that are in its mean, or may yet be."""
        if self.silence_is_zero:
            return self.decisions
        closed = self.timeline.times < now - self.reward.window_s
        trials: Floats = np.maximum(self.decisions - closed @ (self.timeline.decisions - self.timeline.heard), 0)
        return trials

    def corrected(self, now: float) -> Corrected:
        shares, counts = self._outcomes(now)
        drift = (shares * self._baseline[: len(shares)]) @ counts if self._is_drifting else 0.0
        return Corrected(np.maximum(shares @ counts, self.heard), self.sums - drift)

    def beliefs(self, now: float) -> Beliefs:
        observed, sums = self.corrected(now)
        pooled = self.sizes.spread(observed.sum())
        counts = observed + pooled.prior
        worth: Floats | float = 1.0
        if self._is_drifting:
            # Differences between arms scale with the variance, which moves by this share for each unit of baseline.
            slope = pooled.skew / pooled.variance
            then, latest = 1 + slope * (self.sums - sums) / counts, 1 + slope * self._baseline.item(-1)
            worth = (then / max(latest, 1)).clip(LEAST_WORTH, 1)
        return Beliefs((sums + pooled.prior * pooled.mean) / counts, counts, pooled, worth)

    def corrected_theta(self, now: float) -> Floats:
        """θ̂, with each reward that is still on its way taken to be its arm's average."""
        assert self.linear
        return self.linear.theta(self._expected(now)) if self._theta is None else self._theta

    def fork(self, now: float) -> "Evidence":
        """A copy that can `assume` decisions without touching this one."""
        fork = copy.copy(self)
        fork.decisions = self.decisions.copy()
        if self.linear:
            fork.linear, fork._theta = self.linear.fork(), self.corrected_theta(now)
        return fork

    def assume(self, slots: Ints, vectors: Floats | None, *, has_slots: bool = True) -> None:
        """Count decisions toward exploration."""
        if has_slots:
            np.add.at(self.decisions, slots, 1.0)
        if self.linear and vectors is not None:
            self.linear.add_decisions(slots, vectors)

    def grow(self, arms: int) -> None:
        self.decisions, self.heard, self.sums = (padded(a, arms) for a in (self.decisions, self.heard, self.sums))
        self.timeline.grow(arms)
        if self.linear:
            self.linear.grow(arms)
            self.timeline.reshape_vectors(self.linear.b.shape, np.arange(self.timeline.vectors.shape[2]))

    def widen(self, places: Ints, dimensions: int) -> None:
        assert self.linear
        self.linear.widen(places, dimensions)
        self.timeline.reshape_vectors(self.linear.b.shape, places)
        self.calibration.widen(places, dimensions)

    def restart_linear(self, linear: Linear, times: Floats, slots: Ints, vectors: Floats) -> None:
        """Replace the linear model by an empty one that is given these past decisions."""
        self.linear, self.calibration = linear, Calibration()
        linear.grow(len(self.decisions))
        weights = self.forgetting.weights(times)[:, None]
        linear.add_decisions(slots, vectors * np.sqrt(weights))
        self.timeline.reshape_vectors(linear.b.shape, np.arange(0))
        np.add.at(self.timeline.vectors, (self.timeline.cohorts_of(times), linear.blocks_of(slots)), vectors * weights)

    def advance(self, at: float) -> None:
        """Let time pass. This comes before anything is added at `at`."""
        factor = self.forgetting.advance(at)
        if factor != 1:
            for totals in (self.decisions, self.heard, self.sums):
                totals *= factor
            self._fitted_on *= factor
            for part in (self.timeline, self.delays, self.sizes, self.linear):
                if part:
                    part.fade(factor)

    def open_cohort(self, at: float) -> None:
        self.advance(at)
        if self.timeline.make_room():
            self._fit(at)
        self.timeline.open_cohort(at)

    def add_decisions(self, slots: Ints, vectors: Floats | None, past: Floats | None = None) -> None:
        """To the newest cohort. `past` gives the counts of imported rows. Those with vectors count 1 each."""
        self.decisions += self.timeline.add_decisions(slots, past)
        if self.linear and vectors is not None:
            self.linear.add_decisions(slots, vectors)
            self.timeline.vectors[-1] += summed_by(self.linear.blocks_of(slots), vectors, len(self.linear.b))

    def add_rewards(self, at: float, rewards: Rewards, vectors: Floats | None, past: Floats | None = None) -> None:
        """`past` gives the counts of imported rows, which say nothing about delays."""
        weights = self.forgetting.weights(rewards.decided_at)
        if past is not None:
            weights *= past
        heard, sums = weights * rewards.first, weights * (rewards.values - rewards.previous)
        np.add.at(self.heard, rewards.slots, heard)
        np.add.at(self.sums, rewards.slots, sums)
        squares = sums * (rewards.values + rewards.previous)
        self.timeline.add_rewards(rewards.decided_at, rewards.slots, heard, sums, squares)
        if past is None:
            self.delays.add(at - rewards.decided_at, heard * (sums != 0))
        if self.linear and vectors is not None:
            self.linear.add_rewards(rewards, vectors, weights)
        if self.heard.sum() > (REFIT_DRIFTING if self._is_drifting else REFIT) * self._fitted_on:
            self._fit(at)

    def totals(self, now: float) -> Totals:
        observed, decisions = float(self.corrected(now).observed.sum()), float(self.decisions.sum())
        spread = self.sizes.spread(observed)
        squares = self.sizes.squares()
        return Totals(spread, decisions, observed, squares, self._expected(now), self.response_rate)

    @property
    def _is_drifting(self) -> bool:
        return self._baseline.item(0) != 0  # a baseline is fitted for every cohort, or for none

    def _outcomes(self, now: float) -> tuple[Floats, Floats]:
        """The share of each cohort whose outcome is known, and the [cohorts, arms] counts that it is a share of."""
        timeline = self.timeline
        if not self.silence_is_zero:
            return np.ones(timeline.size), timeline.heard
        return timeline.known_shares(self.delays.arrived_by(now - timeline.times)), timeline.decisions

    def _expected(self, now: float) -> Floats | float:
        assert self.linear
        shares, counts = self._outcomes(now)
        unsettled = (shares < 0.999).nonzero()[0]
        if not len(unsettled):
            return 0.0
        settled, observed, total = unsettled[0], np.maximum(shares @ counts, self.heard), self.sums.sum()
        pooled = total / (observed.sum() + 1)
        # An arm's own average is worth trusting from about as many decisions as bring a few rewards.
        doubt = 3 * (observed.sum() + 1) / (self.heard.sum() + 1)
        means = pooled if self.linear.shared else ((self.sums + doubt * pooled) / (observed + doubt))[:, None]
        vectors = self.timeline.vectors[settled:]
        pending = (1 - shares[settled:]) @ vectors.reshape(len(vectors), -1)
        expected: Floats = means * pending.reshape(vectors.shape[1:])
        return expected

    def _fit(self, now: float) -> None:
        timeline = self.timeline
        self._fitted_on = float(self.heard.sum())
        if self.silence_is_zero:
            self.delays.fit(now - timeline.times, (timeline.decisions - timeline.past).sum(axis=1))
        if not self.linear:
            shares, counts = self._outcomes(now)
            observed = shares @ counts
            # An arm with large orders is noisier than the rest, and its luck would pass for drift.
            squares, means = (part.sum(axis=0) / (observed + 1) for part in (timeline.squares, timeline.sums))
            variances = np.maximum(squares - means**2, self.sizes.spread(float(observed.sum())).variance)
            # So would an error in the delays, in a cohort whose rewards are still coming in.
            settled = shares[:, None] > 0.95
            fitted = baseline(settled * shares[:, None] * counts, settled * timeline.sums, variances)
            self._baseline = np.append(fitted, np.full(CAPACITY - len(fitted), fitted[-1]))
