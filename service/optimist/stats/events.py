"""What happens to an experiment, a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, get_args

import numpy as np

from optimist.arrays import Bools, Floats, Ints
from optimist.schema.answers import Reason

# A decision's flags: the place of its reason among `REASONS`, plus any of these.
REASONS: tuple[Reason, ...] = get_args(Reason)
REASON_BITS = 7
RANDOM = 32  # its arm was drawn by lot, whatever the evidence
RESTRICTED = 64  # it had its own set of arms to choose from
DEFERRED = 128  # it counts only once exposed


@dataclass(slots=True)
class Decisions:
    slots: Ints  # which arm; see `Definition.slots`
    flags: Ints
    bonus: Floats  # the chosen arm's exploration bonus, in reward units
    gap: Floats  # its estimated regret, in a linear model
    payloads: list[bytes]  # the features that each was made on; see `features.space`


class Reward(NamedTuple):
    """One row of `Rewards`."""

    slot: int
    value: float
    previous: float
    first: bool
    decided_at: float
    payload: bytes


@dataclass(slots=True)
class Rewards:
    """Each moves one decision's reward from `previous` to `values`."""

    slots: Ints
    values: Floats
    previous: Floats  # 0 where `first`
    first: Bools  # whether the decision had heard nothing until now
    decided_at: Floats  # seconds
    payloads: list[bytes]

    def rows(self) -> list[Reward]:
        columns = (self.slots, self.values, self.previous, self.first, self.decided_at)
        return list(map(Reward, *(column.tolist() for column in columns), self.payloads))

    @classmethod
    def of_rows(cls, rows: Sequence[tuple[int, float, float, bool, float, bytes]]) -> Self:
        slots, values, previous, first, decided_at, payloads = zip(*rows, strict=True)
        return cls(
            np.array(slots), np.array(values), np.array(previous), np.array(first), np.array(decided_at), list(payloads)
        )


@dataclass(slots=True)
class Past:
    """Imported results. A row stands for `counts` decisions that each earned its value, or NaN for silence."""

    slots: Ints
    counts: Floats
    values: Floats
    payloads: list[bytes]

    def rewards(self, at: float, rows: Bools) -> Rewards:
        places = rows.nonzero()[0]
        zeros, payloads = np.zeros(len(places)), [self.payloads[place] for place in places.tolist()]
        return Rewards(self.slots[places], self.values[places], zeros, zeros == 0, zeros + at, payloads)
