"""What happens to an experiment, a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from optimist.arrays import Bools, Floats, Ints
from optimist.schema.answers import Reason

# A decision's flags are the code of its reason, plus any of the bits below. All are part of the stored format.
REASON_CODES: dict[Reason, int] = {"policy": 0, "holdout": 1, "sticky": 2, "pinned": 3}
REASONS = {code: reason for reason, code in REASON_CODES.items()}
REASON_BITS = 3
LABELLED = 4  # its record has `Labels`
HAS_UNIT = 8  # its rewards add to a unit's total
RETURNING = 16  # that unit's trial began with an earlier decision
RANDOM = 32  # its arm was drawn at random, whatever the evidence
RESTRICTED = 64  # it had its own set of arms to choose from
DEFERRED = 128  # it counts only once exposed


class Labels(NamedTuple):
    """What only some decisions have. The order of its fields is part of the stored format."""

    position: int = 0  # in a ranking, from 1
    merit: float = 0.0  # what a ranked action was expected to earn, where that depends on the request
    segment: str | None = None  # of its trial
    unit: bytes | None = None  # the attachment that holds its unit's id
    candidates: bytes | None = None  # the one that holds the actions that it was drawn from


NO_LABELS = Labels()


class Trials(Struct):
    """The trials that some decisions belong to. A trial is a unit, or else one request that had none."""

    slots: Ints  # of the arm that each was assigned
    flags: Ints  # of the decision that assigned it
    assigned_at: Floats  # seconds
    enrols: Bools  # whether this is its first exposure, where that did not come with its assignment

    def where(self, wanted: Bools) -> Trials:
        """Return those that a mask selects."""
        return Trials(self.slots[wanted], self.flags[wanted], self.assigned_at[wanted], self.enrols[wanted])


class TrialTotals(Struct):
    """The sum of each trial's rewards, and how many of its decisions have had one."""

    sums: Floats
    rewarded: Floats


class TrialUpdates(Struct):
    """What rewards and exposures did to their trials."""

    trials: Trials
    before: TrialTotals
    after: TrialTotals
    delays: Floats  # from each one's decision, in seconds
    labels: list[Labels] | None = None

    def where(self, wanted: Bools) -> TrialUpdates:
        """Return those that a mask selects."""
        before, after = (TrialTotals(each.sums[wanted], each.rewarded[wanted]) for each in (self.before, self.after))
        return TrialUpdates(self.trials.where(wanted), before, after, self.delays[wanted], _kept(self.labels, wanted))


class Decisions(Struct):
    """Logged decisions, with one array for each field."""

    slots: Ints  # which arm; see `Definition.slots`
    flags: Ints
    bonus: Floats  # the chosen arm's exploration bonus, in reward units
    gap: Floats  # its estimated regret, in a linear model
    payloads: list[bytes]  # the features that each was made on; see `features.encoder`
    returning: Trials | None = None  # of those that are flagged `RETURNING`
    switches: Bools | None = None  # for each of those, whether it is the unit's first sight of another arm
    made_at: Floats | None = None  # in seconds, if any was made before it was counted
    labels: list[Labels] | None = None  # if any has them

    def where(self, wanted: Bools) -> Decisions:
        """Return those that a mask selects."""
        payloads, labels = list(compress(self.payloads, wanted.tolist())), _kept(self.labels, wanted)
        kept = Decisions(
            self.slots[wanted], self.flags[wanted], self.bonus[wanted], self.gap[wanted], payloads, labels=labels
        )
        if self.returning and self.switches is not None and (returns := wanted[self.flags & RETURNING != 0]).any():
            kept.returning, kept.switches = self.returning.where(returns), self.switches[returns]
        return kept


class Reward(NamedTuple):
    """One row of `Rewards`. The order of its fields is part of the stored format."""

    slot: int
    value: float
    previous: float
    first: bool
    decided_at: float
    payload: bytes


class Rewards(Struct):
    """Logged rewards. Each moves one decision's reward from `previous` to `values`."""

    slots: Ints
    values: Floats
    previous: Floats  # 0 where `first`
    first: Bools  # whether the decision had no reward until now
    decided_at: Floats  # seconds
    payloads: list[bytes]
    labels: list[Labels] | None = None

    def where(self, wanted: Bools) -> Rewards:
        """Return those that a mask selects."""
        return Rewards(
            self.slots[wanted],
            self.values[wanted],
            self.previous[wanted],
            self.first[wanted],
            self.decided_at[wanted],
            list(compress(self.payloads, wanted.tolist())),
            _kept(self.labels, wanted),
        )

    def rows(self) -> list[Reward]:
        """Return the rewards one by one."""
        columns = (self.slots, self.values, self.previous, self.first, self.decided_at)
        return list(map(Reward, *(column.tolist() for column in columns), self.payloads, strict=True))

    @classmethod
    def of_rows(cls, rows: Sequence[tuple[int, float, float, bool, float, bytes]]) -> Self:
        """Collect one or more rows."""
        slots, values, previous, first, decided_at, payloads = zip(*rows, strict=True)
        return cls(
            np.array(slots), np.array(values), np.array(previous), np.array(first), np.array(decided_at), list(payloads)
        )


class ImportedResults(Struct):
    """Imported results. A row stands for `counts` decisions that each earned its value, or NaN for silence."""

    slots: Ints
    counts: Floats
    values: Floats
    payloads: list[bytes]
    labels: list[Labels] | None = None

    def part(self, rows: slice) -> ImportedResults:
        """Return some of the rows."""
        return ImportedResults(
            self.slots[rows],
            self.counts[rows],
            self.values[rows],
            self.payloads[rows],
            self.labels and self.labels[rows],
        )

    def rewards(self, at: float, rows: Bools) -> Rewards:
        """Return some rows as rewards that came at that time."""
        places = rows.nonzero()[0]
        zeros, payloads = np.zeros(len(places)), [self.payloads[place] for place in places.tolist()]
        return Rewards(
            self.slots[places], self.values[places], zeros, zeros == 0, zeros + at, payloads, _kept(self.labels, rows)
        )


@dataclass(frozen=True, slots=True)
class RewardOutcomes:
    """How many of an experiment's rewards came to each end."""

    applied: int = 0
    duplicate: int = 0
    ignored: int = 0  # another reward came first
    late: int = 0
    unexposed: int = 0  # sent by unit, for a decision that was never exposed
    unconfirmed: int = 0  # decisions that were rewarded by id, and still lack their exposure


def _kept(labels: list[Labels] | None, wanted: Bools) -> list[Labels] | None:
    return labels and list(compress(labels, wanted.tolist()))
