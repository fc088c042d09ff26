"""What is remembered under a unit or request id, so that a repeat gets the same answer."""

from dataclasses import dataclass
from typing import Self

import msgpack

from optimist.schema.answers import Reason
from optimist.stats.events import REASON_CODES, REASONS
from optimist.store.ids import POSITION

_pack = msgpack.Packer().pack  # making a packer costs more than using it


@dataclass(slots=True)
class ServedArm:
    """One decision, as an answer needs it."""

    arm: str
    probability: float
    reason: Reason
    size: int  # of its record, which follows that of the previous rank


@dataclass(slots=True)
class Assignment:
    """The latest decisions under a key. It is stored as their position, which the script fills in, and `pack(…)`."""

    at: int
    offset: int
    served: list[ServedArm]  # one for each rank
    deferred: bool
    assigned: int  # when a unit first got this arm

    @staticmethod
    def pack(served: list[ServedArm], deferred: bool, assigned: int | None) -> bytes:
        """Return the bytes that follow the position."""
        ranks = [(s.arm, 1 if s.probability == 1 else s.probability, REASON_CODES[s.reason], s.size) for s in served]
        packed: bytes = _pack((deferred, assigned, *ranks))
        return packed

    @classmethod
    def parse(cls, stored: bytes) -> Self:
        """Read what a key holds."""
        at, offset, _ = POSITION.unpack_from(stored)
        deferred, assigned, *ranks = msgpack.unpackb(stored[POSITION.size :])
        served = [ServedArm(arm, float(probability), REASONS[code], size) for arm, probability, code, size in ranks]
        return cls(at, offset, served, deferred, assigned or at)
