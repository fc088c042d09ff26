"""The two things that happen to an experiment, a batch at a time."""

from dataclasses import dataclass

from optimist.arrays import Bools, Floats, Ints


@dataclass(slots=True)
class Decisions:
    slots: Ints  # which arm; see `Definition.slots`
    bonus: Floats  # the chosen arm's exploration bonus, in reward units
    gap: Floats  # how far its estimated mean lay below the best one
    payloads: list[bytes]  # the features that each was made on; see `features.space`


@dataclass(slots=True)
class Rewards:
    """Each moves one decision's reward from `previous` to `values`."""

    slots: Ints
    values: Floats
    previous: Floats  # 0 where `first`
    first: Bools  # whether the decision had heard nothing until now
    decided_at: Floats  # seconds
    payloads: list[bytes]
