"""The two things that happen to an experiment, a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from optimist.arrays import Bools, Floats, Ints


@dataclass(slots=True)
class Decisions:
    slots: Ints  # which arm; see `Definition.slots`
    bonus: Floats  # the chosen arm's exploration bonus, in reward units
    gap: Floats  # how far its estimated mean lay below the best one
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
