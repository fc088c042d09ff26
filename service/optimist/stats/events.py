"""What happens to an experiment, a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from optimist.arrays import Bools, Floats, Ints
from optimist.schema.answers import Reason

# A decision's flags are the code of its reason, plus any of the bits below. All are part of the stored format.
REASON_CODES: dict[Reason, int] = {"policy": 0, "holdout": 1, "sticky": 2, "pinned": 3}
REASONS = {code: reason for reason, code in REASON_CODES.items()}
REASON_BITS = 7
RANDOM = 32  # its arm was drawn at random, whatever the evidence
RESTRICTED = 64  # it had its own set of arms to choose from
DEFERRED = 128  # it counts only once exposed


@dataclass(slots=True)
class Decisions:
    """Logged decisions, with one array for each field."""

    slots: Ints  # which arm; see `Definition.slots`
    flags: Ints
    bonus: Floats  # the chosen arm's exploration bonus, in reward units
    gap: Floats  # its estimated regret, in a linear model
    payloads: list[bytes]  # the features that each was made on; see `features.encoder`


class Reward(NamedTuple):
    """One row of `Rewards`. The order of its fields is part of the stored format."""

    slot: int
    value: float
    previous: float
    first: bool
    decided_at: float
    payload: bytes


@dataclass(slots=True)
class Rewards:
    """Logged rewards. Each moves one decision's reward from `previous` to `values`."""

    slots: Ints
    values: Floats
    previous: Floats  # 0 where `first`
    first: Bools  # whether the decision had no reward until now
    decided_at: Floats  # seconds
    payloads: list[bytes]

    def rows(self) -> list[Reward]:
        """Return the rewards one by one."""
        columns = (self.slots, self.values, self.previous, self.first, self.decided_at)
        return list(map(Reward, *(column.tolist() for column in columns), self.payloads))

    @classmethod
    def of_rows(cls, rows: Sequence[tuple[int, float, float, bool, float, bytes]]) -> Self:
        """Collect one or more rows."""
        slots, values, previous, first, decided_at, payloads = zip(*rows, strict=True)
        return cls(
            np.array(slots), np.array(values), np.array(previous), np.array(first), np.array(decided_at), list(payloads)
        )


@dataclass(slots=True)
class ImportedResults:
    """Imported results. A row stands for `counts` decisions that each earned its value, or NaN for silence."""

    slots: Ints
    counts: Floats
    values: Floats
    payloads: list[bytes]

    def rewards(self, at: float, rows: Bools) -> Rewards:
        """Return some rows as rewards that came at that time."""
        places = rows.nonzero()[0]
        zeros, payloads = np.zeros(len(places)), [self.payloads[place] for place in places.tolist()]
        return Rewards(self.slots[places], self.values[places], zeros, zeros == 0, zeros + at, payloads)
