"""What is remembered under a unit or request id, so that a repeat gets the same answer."""

from dataclasses import dataclass
from typing import Self

import msgpack

from optimist.schema.answers import Reason
from optimist.stats.events import REASONS
from optimist.store.ids import POSITION

# An arm, its probability, the reason, and the size of its record, which follows that of the previous rank.
Served = tuple[str, float, Reason, int]


_pack = msgpack.Packer().pack  # making a packer costs more than using it


@dataclass(slots=True)
class Memo:
    """Stored as the first record's position, which the script fills in, followed by `note(…)`."""

    at: int
    offset: int
    served: list[Served]  # one for each rank
    deferred: bool
    assigned: int  # when a unit first got this arm

    @staticmethod
    def note(served: list[Served], deferred: bool, assigned: int | None) -> bytes:
        ranks = [(arm, 1 if chance == 1 else chance, REASONS.index(why), size) for arm, chance, why, size in served]
        note: bytes = _pack((deferred, assigned, *ranks))
        return note

    @classmethod
    def parse(cls, stored: bytes) -> Self:
        at, offset, _ = POSITION.unpack_from(stored)
        deferred, assigned, *ranks = msgpack.unpackb(stored[POSITION.size :])
        served = [(arm, float(chance), REASONS[why], size) for arm, chance, why, size in ranks]
        return cls(at, offset, served, deferred, assigned or at)
