"""What is remembered under a unit or request id, so that a repeat gets the same answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import msgpack
from msgspec import Struct

from optimist.experiments.config import Config
from optimist.schema.answers import Reason
from optimist.stats.events import DEFERRED, REASON_BITS, REASON_CODES, REASONS
from optimist.store.ids import POSITION
from optimist.store.records import MICROSECONDS, TrialStart

_pack = msgpack.Packer().pack  # making a packer costs more than using it


class ServedArm(Struct):
    """One decision, as an answer needs it."""

    arm: str
    probability: float
    reason: Reason
    size: int  # of its record, which follows that of the previous rank


@dataclass(slots=True)
class Trial:
    """What stays with a unit from one decision to the next."""

    start: TrialStart
    arms: list[str]  # its own, by rank. None yet, if it has only ever seen a pin
    has_switched: bool = False  # whether it has been shown another arm
    segment: str | None = None


class Assignment(Struct):
    """The latest decisions under a key. It is stored as their 16-byte position, followed by the bytes from `pack`."""

    at: int
    offset: int
    served: list[ServedArm]  # one for each rank
    flags: int  # of the first of them
    earlier_trial: Trial | None  # None if they are the unit's first
    segment: str | None = None  # of its trial
    slots: Sequence[str] = ()  # the caller's name for each rank

    @staticmethod
    def pack(
        served: Sequence[ServedArm], flags: int, earlier_trial: Trial | None, segment: str | None, slots: Sequence[str]
    ) -> bytes:
        """Return the bytes that follow the position."""
        ranks = [(s.arm, 1 if s.probability == 1 else s.probability, REASON_CODES[s.reason], s.size) for s in served]
        trial = earlier_trial and (earlier_trial.start, earlier_trial.arms, earlier_trial.has_switched)
        packed: bytes = _pack(((flags, segment, slots) if segment or slots else flags, trial, *ranks))
        return packed

    @classmethod
    def parse(cls, stored: bytes) -> Self:
        """Read what a key holds."""
        at, offset, _ = POSITION.unpack_from(stored)
        flags, trial, *ranks = msgpack.unpackb(stored[POSITION.size :])
        served = [ServedArm(arm, float(probability), REASONS[code], size) for arm, probability, code, size in ranks]
        if isinstance(flags, bool):
            # Format 1 kept only whether it was deferred. As a sticky one, its trial stays out of the comparisons.
            return cls(at, offset, served, REASON_CODES["sticky"] | DEFERRED * flags, None)
        flags, segment, slots = flags if isinstance(flags, list) else (flags, None, ())
        return cls(
            at,
            offset,
            served,
            flags,
            trial and Trial(TrialStart(*trial[0]), trial[1], trial[2], segment),
            segment,
            slots,
        )

    @property
    def own_arms(self) -> list[str]:
        """The arms that the unit gets, by rank, whenever nothing overrides them."""
        if self.earlier_trial:
            return self.earlier_trial.arms
        return [] if self.flags & REASON_BITS == REASON_CODES["pinned"] else [rank.arm for rank in self.served]

    def trial(self, slots: Mapping[str, int]) -> Trial:
        """Return the unit's trial. `slots` gives the slot of each of the experiment's arms."""
        start = TrialStart(self.at, self.offset, slots.get(self.served[0].arm, 0), self.flags)
        return self.earlier_trial or Trial(start, self.own_arms, segment=self.segment)

    def has_expired(self, now: float, config: Config) -> bool:
        """Say whether the unit has been away for `sticky_s`. It may have visited at any time within the window."""
        return self.at <= (now - config.sticky_s - config.reward.window_s) * MICROSECONDS
