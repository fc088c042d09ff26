"""An experiment's whole life, as reports need it: never faded or damped, and split by how each arm was assigned."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from optimist.arrays import Floats, Ints
from optimist.stats.events import RANDOM, REASON_BITS, REASON_CODES, RESTRICTED, Decisions, Rewards
from optimist.stats.timeline import CAPACITY, Timeline, merge_rows
from optimist.stored import Stored


class Kind(IntEnum):
    """How a decision got its arm. Each arm has a column for each kind."""

    RANDOM = 0  # drawn at random from all the arms
    ADAPTIVE = 1  # chosen by the policy from all the arms
    OTHER = 2  # sticky, pinned, or chosen from only some of the arms


class Group(IntEnum):
    """Whose traffic a decision was. These are the first columns, and every decision is in one of them too."""

    HOLDOUT = 0
    POLICY = 1
    NEITHER = 2


class Cells(NamedTuple):
    """Counts and sums of rewards, each as [cohorts, columns]."""

    decisions: Floats
    rewarded: Floats
    sums: Floats
    squares: Floats


def _kind(flags: int) -> Kind:
    if flags & RESTRICTED or _group(flags) is Group.NEITHER:
        return Kind.OTHER
    return Kind.RANDOM if flags & RANDOM else Kind.ADAPTIVE


def _group(flags: int) -> Group:
    groups = {REASON_CODES["holdout"]: Group.HOLDOUT, REASON_CODES["policy"]: Group.POLICY}
    return groups.get(flags & REASON_BITS, Group.NEITHER)


_KINDS = np.array([len(Group) + _kind(flags) for flags in range(256)])
_GROUPS = np.array([_group(flags) for flags in range(256)])


class History(Stored):
    """Every decision and reward, by cohort, arm and kind."""

    STORED = {"timeline": "timeline", "gaps": "_gaps", "last_reward_at": "last_reward_at"}

    def __init__(self) -> None:
        self.timeline = Timeline()
        self._gaps: Floats = np.zeros(CAPACITY)
        self.last_reward_at = 0.0

    @property
    def gaps(self) -> Floats:
        """The estimated regret in each cohort."""
        return self._gaps[: self.timeline.size]

    def grow(self, arms: int) -> None:
        """Make room for that many arms."""
        self.timeline.grow(len(Group) + len(Kind) * arms)

    def stretches(self, decisions: float) -> Ints:
        """Return the first cohort of each stretch, when small ones are joined until they have about that many
        decisions.
        """
        sizes = self.groups().decisions.sum(axis=1)
        count = max(sizes.sum() // decisions, 1)
        return np.flatnonzero(np.diff((sizes.cumsum() - sizes / 2) * count // max(sizes.sum(), 1), prepend=-1))

    def groups(self) -> Cells:
        """Return the cells of each `Group`."""
        return Cells(*(part[:, : len(Group)] for part in self._parts()))

    def arms(self, *kinds: Kind) -> Cells:
        """Return the decisions of those kinds, by arm."""
        by_kind = (part[:, len(Group) :] for part in self._parts())
        return Cells(*(np.sum([part[:, kind :: len(Kind)] for kind in kinds], axis=0) for part in by_kind))

    def newest_cohort(self) -> tuple[float, int]:
        """Return when it opened, and how many decisions it has."""
        return self.timeline.times.item(-1), int(sum(self.timeline.decisions[-1, : len(Group)].tolist()))

    def open_cohort(self, at: float) -> None:
        """Start the cohort that the next decisions join."""
        if (firsts := self.timeline.make_room()) is not None:
            merge_rows(self._gaps, firsts)
        self.timeline.open_cohort(at)

    def add_decisions(self, decisions: Decisions) -> None:
        """Add decisions to the newest cohort."""
        self.timeline.add_decisions(_columns(decisions.slots, decisions.flags))
        self.gaps[-1] += sum(decisions.gap.tolist())

    def add_rewards(self, at: float, rewards: Rewards, flags: Ints) -> None:
        """Add rewards to their decisions' cohorts."""
        values, previous = rewards.values, rewards.previous
        amounts = np.array([rewards.decided_at, rewards.first, values - previous, values**2 - previous**2])
        decided_at, *twice = np.concatenate([amounts, amounts], axis=1)
        self.timeline.add_rewards(decided_at, _columns(rewards.slots, flags), *twice)
        self.last_reward_at = at

    def _parts(self) -> Cells:
        return Cells(self.timeline.decisions, self.timeline.rewarded, self.timeline.sums, self.timeline.squares)


def _columns(slots: Ints, flags: Ints) -> Ints:
    """Return each decision's column among the arms, and then each one's group."""
    return np.concatenate([len(Kind) * slots + _KINDS[flags], _GROUPS[flags]])
