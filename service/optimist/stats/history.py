"""An experiment's whole life, as reports need it: never faded or capped, and counted by trial.

A trial is a unit, or else one request that had none. It stays in the cohort in which it was assigned, and in the
column of the arm that it was assigned, whenever it is exposed and whatever it is shown or earns later.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from optimist.arrays import Bools, Floats, Ints, padded
from optimist.stats.delays import BANDS, band_of
from optimist.stats.events import (
    DEFERRED,
    RANDOM,
    REASON_BITS,
    REASON_CODES,
    RESTRICTED,
    RETURNING,
    Decisions,
    Rewards,
    Trials,
    TrialTotals,
    TrialUpdates,
)
from optimist.stats.timeline import CAPACITY, Timeline, merge_rows
from optimist.stored import Stored

# An edit may change the arms' shares, so the cohorts of this many versions, the largest, are never merged with others.
VERSIONS_KEPT_APART = 16
MIXED = 0  # the version of a cohort that spans several


class Kind(IntEnum):
    """How a trial got its arm. Each arm has a column for each kind."""

    RANDOM = 0  # drawn at random from all the arms
    ADAPTIVE = 1  # chosen by the policy from all the arms
    OTHER = 2  # pinned, or chosen from only some of the arms


class Group(IntEnum):
    """Whose traffic a trial was. These are the first columns, and every trial is in one of them too."""

    HOLDOUT = 0
    POLICY = 1
    NEITHER = 2


class Cells(NamedTuple):
    """Counts of trials and sums of their outcomes, each as [cohorts, columns]."""

    trials: Floats
    rewarded: Floats
    sums: Floats
    squares: Floats


class DelayBands(NamedTuple):
    """The rewards of comparable trials by how long they took, each as [bands, arms]."""

    counts: Floats
    sums: Floats
    squares: Floats


def _kind(flags: int) -> Kind:
    if flags & RESTRICTED or _group(flags) is Group.NEITHER:
        return Kind.OTHER
    return Kind.RANDOM if flags & RANDOM else Kind.ADAPTIVE


def _group(flags: int) -> Group:
    groups = {REASON_CODES["holdout"]: Group.HOLDOUT, REASON_CODES["policy"]: Group.POLICY}
    return groups.get(flags & REASON_BITS, Group.NEITHER)


_KIND_COLUMNS = np.array([len(Group) + _kind(flags) for flags in range(256)])
_GROUP_COLUMNS = np.array([_group(flags) for flags in range(256)])
_IS_COMPARABLE = np.array([_kind(flags) is not Kind.OTHER for flags in range(256)])


class History(Stored):
    """Every trial and every decision, by cohort and arm."""

    STORED = {
        "timeline": "timeline",
        "shown": "_shown",
        "revisits": "_revisits",
        "plans": "_plans",
        "versions": "_versions",
        "ends": "_ends",
        "gaps": "_gaps",
        "delays": "_delays",
        "restarted_at": "_restarted_at",
        "since": "_since",
        "longest_delay": "longest_delay",
        "longest_silence": "longest_silence",
        "switched": "switched",
        "has_returning_units": "has_returning_units",
        "rewarded": "rewarded",
        "last_reward_at": "last_reward_at",
        "has_format_1_data": "has_format_1_data",
    }
    TRIMMED = ("shown", "revisits", "plans", "delays")

    def __init__(self, since: float = 0.0) -> None:
        self._since = since  # trials that were assigned earlier do not count
        self.timeline = Timeline()  # of trials
        self._shown: Floats = np.zeros((CAPACITY, 0))
        self._revisits: Floats = np.zeros((CAPACITY, 0))
        self._plans: Floats = np.zeros((CAPACITY, 0))
        self._versions = np.zeros(CAPACITY, np.int64)
        self._ends: Floats = np.zeros(CAPACITY)
        self._gaps: Floats = np.zeros(CAPACITY)
        self._delays: Floats = np.zeros((len(DelayBands._fields), BANDS, 0))
        self._restarted_at: Floats = np.zeros(0)  # for each arm: trials that it was assigned earlier do not count
        self.switched = 0  # comparable trials that have been shown another arm than their own
        self.has_returning_units = False
        self.rewarded = 0  # decisions
        self.last_reward_at = 0.0
        self.longest_delay = 0.0  # of any reward
        self.longest_silence = 0.0  # between two rewards, or before the first
        self.has_format_1_data = False  # in which a unit's trial has only the rewards of its first decision

    # Reading

    @property
    def shown(self) -> Floats:
        """The decisions that counted in each cohort, by the arm that they showed."""
        return self._shown[: self.timeline.size]

    @property
    def revisits(self) -> Floats:
        """The later decisions of comparable trials that counted in each cohort, by the trial's own arm."""
        return self._revisits[: self.timeline.size]

    @property
    def plans(self) -> Floats:
        """Each arm's planned share of each cohort's randomised trials."""
        return self._plans[: self.timeline.size]

    @property
    def versions(self) -> Ints:
        """The version of the experiment that each cohort ran under, or `MIXED`."""
        return self._versions[: self.timeline.size]

    @property
    def ends(self) -> Floats:
        """The time of each cohort's last decisions."""
        return self._ends[: self.timeline.size]

    @property
    def gaps(self) -> Floats:
        """The estimated regret in each cohort."""
        return self._gaps[: self.timeline.size]

    @property
    def delays(self) -> DelayBands:
        """The rewards of comparable trials, by how long they took."""
        return DelayBands(*self._delays)

    def groups(self) -> Cells:
        """Return the trials of each `Group`."""
        return Cells(*self.timeline.totals[..., : len(Group)])

    def arms(self, *kinds: Kind) -> Cells:
        """Return the trials of those kinds, by arm."""
        totals = self.timeline.totals
        return Cells(*np.add.reduce([totals[..., len(Group) + kind :: len(Kind)] for kind in kinds]))

    # Folding

    def grow(self, arms: int) -> None:
        """Make room for that many arms."""
        self.timeline.grow(len(Group) + len(Kind) * arms)
        self._shown, self._revisits, self._plans = (padded(table, arms, axis=1) for table in self._by_arm())
        self._delays, self._restarted_at = padded(self._delays, arms, axis=2), padded(self._restarted_at, arms)

    def restart(self, at: float, slot: int) -> None:
        """Leave out an arm's trials so far, and whatever they earn from now on."""
        first = len(Group) + len(Kind) * slot
        self.timeline.clear(slice(first, first + len(Kind)))
        self._revisits[:, slot] = self._plans[:, slot] = self._delays[:, :, slot] = 0
        self._restarted_at[slot] = at

    def open_cohort(self, at: float, version: int, plan: Floats) -> None:
        """Start the cohort that the next decisions join, under that version and its planned shares."""
        if self.timeline.is_full:
            self._merge()
        newest = self.timeline.size
        self._versions[newest], self._ends[newest], self._plans[newest, : len(plan)] = version, at, plan
        self.timeline.open_cohort(at)

    def add_decisions(self, decisions: Decisions) -> None:
        """Add decisions to the newest cohort. One that is neither deferred nor a unit's return is also a trial."""
        slots, flags, newest = decisions.slots, decisions.flags, self.timeline.size - 1
        self._shown[newest] += np.bincount(slots, minlength=self._shown.shape[1])
        self._gaps[newest] += sum(decisions.gap.tolist())
        if (is_later := flags & (DEFERRED | RETURNING)).any():
            slots, flags = slots[is_later == 0], flags[is_later == 0]
        self.timeline.add_decisions(_columns(slots, flags))
        if (trials := decisions.returning) and decisions.switches is not None:
            self.has_returning_units = True
            comparable = self._is_current(trials) & _IS_COMPARABLE[trials.flags]
            np.add.at(self._revisits[newest], trials.slots, comparable)
            self.switched += int((comparable & decisions.switches).sum())
            self.enrol(trials)

    def update_trials(self, updates: TrialUpdates, *, adds_up: bool) -> None:
        """Apply rewards and exposures. A trial's outcome is the sum of its rewards if they `adds_up`, or the mean."""
        trials = updates.trials
        self.enrol(trials)
        self.longest_delay = float(updates.delays.max(initial=self.longest_delay))
        before, after = _outcomes(updates.before, adds_up), _outcomes(updates.after, adds_up)
        is_first = (updates.before.rewarded == 0) & (updates.after.rewarded > 0)
        amounts, current = np.array([is_first, after - before, after**2 - before**2]), self._is_current(trials)
        assigned_at, columns = np.concatenate([trials.assigned_at] * 2), _columns(trials.slots, trials.flags)
        self.timeline.add_rewards(assigned_at, columns, *np.concatenate([amounts * current, amounts], axis=1))
        change = (after - before) * (current & _IS_COMPARABLE[trials.flags])
        cells = band_of(updates.delays), trials.slots
        for table, amount in zip(self._delays, (change != 0, change, change**2), strict=True):
            np.add.at(table, cells, amount)

    def add_rewards(self, at: float, rewards: Rewards) -> None:
        """Note that rewards are coming in."""
        self.rewarded += int(np.count_nonzero(rewards.first))
        self.longest_silence = max(self.longest_silence, at - (self.last_reward_at or self.timeline.starts.item(0)))
        self.last_reward_at = at

    def enrol(self, trials: Trials) -> None:
        """Count the trials that are first exposed now, in the cohorts in which they were assigned."""
        if trials.enrols.any():
            cohorts = np.concatenate([self.timeline.cohorts_of(trials.assigned_at)] * 2)
            counts = np.concatenate([trials.enrols & self._is_current(trials), trials.enrols])
            np.add.at(self.timeline.decisions, (cohorts, _columns(trials.slots, trials.flags)), counts)

    def _is_current(self, trials: Trials) -> Bools:
        is_current: Bools = trials.assigned_at >= np.maximum(self._restarted_at[trials.slots], self._since)
        return is_current

    def _merge(self) -> None:
        sizes = self.groups().trials.sum(axis=1) + self._shown.sum(axis=1) + 1e-9
        starts = np.flatnonzero(np.diff(self._versions, prepend=-1))
        run_sizes = np.add.reduceat(sizes, starts)
        run_sizes[-1] = np.inf  # the current version is still growing
        largest = np.argsort(-run_sizes, kind="stable")[:VERSIONS_KEPT_APART]
        firsts = self.timeline.merge(
            sizes, np.union1d(starts[largest], starts[np.minimum(largest + 1, len(starts) - 1)])
        )
        oldest, newest = (each.reduceat(self._versions, firsts) for each in (np.minimum, np.maximum))
        self._versions[: len(firsts)] = np.where(oldest == newest, newest, MIXED)
        self._ends[: len(firsts)] = np.maximum.reduceat(self._ends, firsts)
        self._plans *= sizes[:, None]
        for table in (*self._by_arm(), self._gaps):
            merge_rows(table, firsts)
        self._plans[: len(firsts)] /= np.add.reduceat(sizes, firsts)[:, None]

    def _by_arm(self) -> tuple[Floats, Floats, Floats]:
        return self._shown, self._revisits, self._plans


def stretches(sizes: Floats, least: float) -> Ints:
    """Return the first cohort of each stretch, when cohorts of those sizes are joined up to about that size."""
    count = max(sizes.sum() // least, 1)
    return np.flatnonzero(np.diff((sizes.cumsum() - sizes / 2) * count // (sizes.sum() + 1e-6), prepend=-1))


def _outcomes(totals: TrialTotals, adds_up: bool) -> Floats:
    return totals.sums if adds_up else totals.sums / np.maximum(totals.rewarded, 1)


def _columns(slots: Ints, flags: Ints) -> Ints:
    """Return each trial's column among the arms, and then each one's group."""
    return np.concatenate([len(Kind) * slots + _KIND_COLUMNS[flags], _GROUP_COLUMNS[flags]])
