"""An experiment's model: all that is known about it, as a fold over its log."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from optimist.arrays import Floats, Ints
from optimist.experiments.definition import Definition
from optimist.models.actions import DecisionRequest
from optimist.models.learner import LAG_SHARE, Learner
from optimist.models.per_arm import PerArmLearner
from optimist.models.plain import PlainLearner
from optimist.models.shared import SharedLearner
from optimist.policies.base import MAX_ROUND
from optimist.stats.breakdowns import REWARD, Breakdowns
from optimist.stats.events import RETURNING, Decisions, ImportedResults, Labels, Rewards, TrialUpdates
from optimist.stats.history import History
from optimist.stats.tally import Tally
from optimist.stored import Stored

NEW_ARM_REWARDS = 30  # an arm that is added mid-run is new until it has had this many rewards' worth of outcomes

# The policy may decide without the latest events, which are then folded together. For `LAG_S` they may be 2√n of n
# decisions and under √n of n rewards. While they are no more than `LAG_SHARE` of either, they may wait for
# `LONG_LAG_S`, or for that share of the reward window if it is less.
LAG_S, LONG_LAG_S, LONG_LAG_WINDOW_SHARE = 1.0, 10.0, 0.01
IMPORT_STEP = 16  # rows
SMALL_BREAKDOWNS, SMALL_VALUES_BYTES = 600, 2**18


class Allowance(NamedTuple):
    """How many decisions and rewards may wait to be folded."""

    decisions: int
    rewards: int
    # So few may wait for longer.
    few_decisions: int
    few_rewards: int


NO_LAG = Allowance(0, 0, 0, 0)


def learner_for(definition: Definition) -> Learner:
    """Return a new learner of the kind that suits the experiment's features."""
    if not definition.features:
        return PlainLearner(definition)
    return SharedLearner(definition) if definition.features.is_shared else PerArmLearner(definition)


class Model(Stored):
    """The totals that the API shows, the history that reports rest on, and the learner that decides."""

    STORED = {
        "tally": "tally",
        "history": "history",
        "breakdowns": "breakdowns",
        "evidence": "learner",
        "new_arms": "_untried",
        "started": "started",
    }

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.tally, self.history, self.learner = Tally(), History(), learner_for(definition)
        self.breakdowns = Breakdowns()
        self._untried: list[int] = []  # the slots of arms that were added mid-run, and have had few outcomes
        self.started = False  # whether any decision was made or imported, even one that is deferred
        self.define(0.0, definition)

    @classmethod
    def from_snapshot(cls, definition: Definition, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Rebuild a model from what its `dump` returned."""
        model = cls(definition)
        model.restore(arrays)
        model.learner.grow()  # a statistic that the snapshot lacks has yet to be sized for its actions
        model._grow()
        return model

    @property
    def names(self) -> list[str]:
        """The arm or action in each slot of the statistics."""
        return self.learner.names

    @property
    def new_arms(self) -> list[int]:
        """The slots of the arms being served that get only part of the traffic so far."""
        return self._untried and [slot for slot in self._untried if self.learner.arms.playable[slot]]

    @property
    def is_small(self) -> bool:
        """Whether it is so quick to copy and to report on that this need not hold up other experiments."""
        has_small_breakdowns = len(self.breakdowns) * (len(self.names) + 10) <= SMALL_BREAKDOWNS
        return self.learner.is_small and has_small_breakdowns and self._has_small_values

    @property
    def open_s(self) -> float:
        """For how long a decision's rewards can arrive. Those with a time of their own may come after the window."""
        return max(self.config.reward.window_s, self.history.longest_delay)

    def define(self, at: float, definition: Definition) -> None:
        """Take on a new definition."""
        if definition.features and not self.definition.features:
            self._start_learner(at, definition)
        revalued = definition.value_versions.items() - self.definition.value_versions.items()
        self.definition, config = definition, definition.config
        for arm, _ in sorted(revalued) if not definition.brings_actions else ():
            self.learner.restart(at, definition.slots.index(arm))
            self.history.restart(at, definition.slots.index(arm))
            self.breakdowns.restart(at, definition.slots.index(arm))
        self.learner.define(at, definition)
        if self.tally.decisions.any():
            self._untried += range(len(self.tally.decisions), len(self.names))
        self._grow()
        self._plan = self._planned_shares()
        self.metric_numbers = {name: 1 + definition.metric_slots.index(name) for name in config.metrics}
        self.breakdowns.define(list(self.metric_numbers.values()))
        self.value_sizes = [len(orjson.dumps(arm.value)) for arm in config.arms]  # as JSON
        self._has_small_values = sum(self.value_sizes) <= SMALL_VALUES_BYTES
        self._long_lag_s = min(max(LONG_LAG_WINDOW_SHARE * config.reward.window_s, LAG_S), LONG_LAG_S)

        # Every request reads these, and the fields of a pydantic model are slow to get at.
        self.config, self.pinned, self.has_features = config, config.pinned, bool(definition.features)
        self.has_all_traffic = config.traffic == 1 or bool(config.pinned)
        self.has_float_values = any(type(arm.value) is float for arm in config.arms)
        self.logs_units = config.log_units
        self.logs_candidates = definition.brings_actions and bool(config.holdout or not config.policy.adapts)
        self.lacks_context = config.policy.works_with_features and not (
            definition.features and definition.features.context
        )
        self.bare_request: DecisionRequest | None = None  # one with no options, if the experiment takes it
        if config.arms and not self.has_features and config.policy.works_without_features:
            self.bare_request = self.learner.request(None, None).imposing(config.pinned, "pinned")

    def seen_shares(self) -> Floats:
        """Return the share of each arm's decisions that were seen, given their places in rankings."""
        return 1 - self.learner.positions.unseen() / np.maximum(self.tally.decisions, 1)

    def copy(self) -> Self:
        """Return a model that shares no statistics with this one."""
        return self.from_snapshot(self.definition, {key: array.copy() for key, array in self.dump().items()})

    def allowance(self) -> Allowance:
        """Return how far it may fall behind the log."""
        # A new arm has little evidence however much the experiment has, and a catalogue always has new items.
        has_new = self.new_arms or self.definition.brings_actions
        if has_new or not (self.learner.options.may_lag and self.is_small):
            return NO_LAG
        evidence = self.learner.evidence
        decisions, rewards = int(sum(evidence.decisions.tolist())), int(sum(evidence.rewarded.tolist()))
        few_decisions, few_rewards = int(LAG_SHARE * decisions), int(LAG_SHARE * rewards)
        return Allowance(
            min(max(few_decisions, math.isqrt(4 * decisions)), MAX_ROUND),
            max(few_rewards, math.isqrt(rewards) - 1),
            few_decisions,
            few_rewards,
        )

    def lags_until(self, at: float, *, are_few: bool) -> float:
        """Return the time by which events from that time on must be folded."""
        seconds = self._long_lag_s if are_few else LAG_S
        return min(at + seconds, self.learner.evidence.forgetting.next_step_after(at))

    def add_decisions(self, at: float, decisions: Decisions, deferred: list[Labels] | None = None) -> None:
        """Add a batch of decisions, which opens a new time cohort. `deferred` has the labels of any others in it."""
        self.started, cohort = True, (at, self.definition.version, self._plan)
        self.history.open_cohort(*cohort)
        if self.metric_numbers or decisions.labels or deferred:
            self.breakdowns.open_cohorts(cohort, [*(decisions.labels or ()), *(deferred or ())])
        self.learner.advance(at)
        self.learner.open_cohort(at)
        self._count_decisions(decisions)
        if self.new_arms:
            self._promote_new_arms(at)

    def add_feedback(self, arrived_at: Floats, rewards: Rewards, updates: TrialUpdates, metrics: Ints) -> None:
        """Add rewards, values of the numbered metrics and, where the value is NaN, exposures."""
        at, made_at = arrived_at.item(-1), arrived_at - updates.delays
        rewards.slots = self._slots_of(rewards.slots, rewards.payloads)
        if self.definition.brings_actions:
            updates.trials.slots = rewards.slots
        self._update_trials(updates, metrics)
        if not (is_reward := ~np.isnan(rewards.values) & (metrics == REWARD)).all():
            rewards, made_at, arrived_at = rewards.where(is_reward), made_at[is_reward], arrived_at[is_reward]
        if not rewards.payloads:
            return
        self.tally.add_rewards(rewards)
        self.history.add_rewards(at, rewards)
        if not (current := made_at >= self.learner.restarted_at[rewards.slots]).all():
            rewards, arrived_at = rewards.where(current), arrived_at[current]
        if rewards.payloads:
            self.learner.advance(at)
            if rewards.labels:
                self.learner.add_positions(rewards, 1.0)
            self.learner.evidence.add_delays(rewards, arrived_at)
            self.learner.add_rewards(at, self._capped(rewards), None)

    def add_import(self, at: float, results: ImportedResults) -> None:
        """Add imported results. They teach the policy and count in the totals, but no report rests on them."""
        self.started, results.slots = True, self._slots_of(results.slots, results.payloads)
        self.tally.add_import(results)
        self.learner.advance(at)
        self.learner.open_cohort(at)
        # A model that fits itself as it goes takes rows as live traffic would bring them: a few at a time, at first.
        in_steps, start = self.has_features and self.learner.options.has_sparse_model, 0
        while start < len(results.slots):
            size = (
                max(IMPORT_STEP, int(self.learner.evidence.decisions.sum()) // 20) if in_steps else len(results.slots)
            )
            self._teach(at, results.part(slice(start, start := start + size)))

    def _teach(self, at: float, results: ImportedResults) -> None:
        learner = self.learner
        weights = learner.weights_of(results.slots, results.labels, results.counts)
        learner.add_decisions(results.slots, results.payloads, weights, are_imported=True)
        if self.new_arms:
            self._promote_new_arms(at)
        rewarded = ~np.isnan(results.values)
        if results.labels:
            learner.add_positions(results.rewards(at, rewarded), results.counts[rewarded])
        if (single := rewarded & (results.counts == 1)).any():
            rewards = self._capped(results.rewards(at, single))
            learner.add_rewards(at, rewards, np.ones(len(rewards.slots)))
        if (many := rewarded & ~single).any():  # a value that recurs is no outlier
            learner.evidence.scale.count(results.values[many], results.counts[many])
            learner.add_rewards(at, results.rewards(at, many), results.counts[many])

    def _count_decisions(self, decisions: Decisions) -> None:
        if not decisions.payloads:  # all are deferred
            return
        slots = decisions.slots = self._slots_of(decisions.slots, decisions.payloads)
        if decisions.returning and self.definition.brings_actions:  # a unit's action has no slot until it is logged
            decisions.returning.slots = slots[decisions.flags & RETURNING != 0]
        self.tally.add_decisions(decisions)
        self.history.add_decisions(decisions)
        if self.metric_numbers or decisions.labels:
            self.breakdowns.add_decisions(decisions)
        if decisions.made_at is not None:
            decisions = decisions.where(decisions.made_at >= self.learner.restarted_at[slots])
        if decisions.payloads:
            weights = self.learner.weights_of(decisions.slots, decisions.labels, None)
            self.learner.add_decisions(decisions.slots, decisions.payloads, weights, are_imported=False)

    def _update_trials(self, updates: TrialUpdates, metrics: Ints) -> None:
        adds_up = {REWARD: self.learner.evidence.missing_is_zero}
        self.history.update_trials(
            updates.where(metrics == REWARD) if metrics.any() else updates, adds_up=adds_up[REWARD]
        )
        if len(self.breakdowns):
            adds_up |= {
                number: self.config.metrics[name].missing == "zero" for name, number in self.metric_numbers.items()
            }
            self.breakdowns.update_trials(updates, metrics, adds_up)

    def _start_learner(self, at: float, definition: Definition) -> None:
        """Replace the plain learner. Decisions so far had no features, so they stay only in the totals and reports."""
        self.learner = learner_for(definition)
        if self.started:
            self.learner.define(at, definition)
            self.learner.restarted_at[:] = at
        elif definition.brings_actions:  # the declared arms have no slots then
            self.tally, self.history, self.breakdowns = Tally(), History(), Breakdowns()

    def _planned_shares(self) -> Floats:
        """Return each arm's share of the randomised traffic. It is empty where requests bring their own actions."""
        arms, config = self.learner.arms, self.definition.config
        if self.definition.brings_actions:
            return np.zeros(0)
        even: Floats = arms.playable / max(int(arms.playable.sum()), 1)
        weighted = even * [config.policy.arm_weights.get(name, 0.0) for name in arms.ids]
        return config.holdout * even + (1 - config.holdout) * weighted / weighted.sum() if weighted.any() else even

    def _capped(self, rewards: Rewards) -> Rewards:
        return self.learner.evidence.scale.record_and_cap(rewards, caps_outliers=self.learner.options.caps_outliers)

    def _promote_new_arms(self, at: float) -> None:
        """Count an arm as new no more, once enough of its outcomes are known or it has caught up with the others."""
        estimates = self.learner.evidence.estimates(at)
        enough = min(NEW_ARM_REWARDS * estimates.pooled.rarity, np.delete(estimates.counts, self._untried).max())
        self._untried = [slot for slot in self._untried if estimates.counts[slot] < enough]

    def _slots_of(self, logged_slots: Ints, payloads: list[bytes]) -> Ints:
        slots = self.learner.slots_of(logged_slots, payloads)
        if len(self.learner.evidence.decisions) > len(self.tally.decisions):
            self._grow()
        return slots

    def _grow(self) -> None:
        self.tally.grow(len(self.names))
        self.history.grow(len(self.names))
        self.breakdowns.grow(len(self.names))
