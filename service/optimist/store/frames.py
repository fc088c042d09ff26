"""The bytes of the log. All numbers are little-endian, and all times are microseconds on Redis's clock.

    definition frame   "D", then JSON
    event frame        "E", where the decisions end, how many rewards follow;
                       the decision records; one fixed-size entry per reward; each reward's decision record
    decision record    its size, flags, slot, probability, bonus, gap; then its payload
    import frame       "I", then the MessagePack array [slots, counts, values, payloads]

A reward carries a copy of its decision's record, so replay never needs a frame that was trimmed.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, Self

import msgpack
import numpy as np
from numpy.typing import NDArray

from optimist.decisions.batch import Picks
from optimist.experiments.definition import Definition
from optimist.stats.events import DEFERRED, Decisions, Past

MICROSECONDS = 1_000_000

HEADER = struct.Struct("<cII")
_RECORD = struct.Struct("<HBHfff")
_RECORD_FIELDS = np.dtype(
    [
        ("size", "<u2"),
        ("flags", "u1"),
        ("slot", "<u2"),
        ("probability", "<f4"),
        ("bonus", "<f4"),
        ("gap", "<f4"),
    ]
)
_REWARD_FIELDS = np.dtype(
    [
        ("decided", "<u8"),  # with `offset`, the position of the decision
        ("offset", "<u4"),
        ("counted", "<u8"),  # later than `decided` if the decision was deferred
        ("total", "<f8"),  # NaN for a bare exposure
        ("previous", "<f8"),  # NaN for the first reward
        ("exposes", "?"),
    ]
)
_FLAGS_OFFSET, _DEFERRED_FLAGS = 2, bytes(range(DEFERRED, 256))
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def pack_definition(definition: Definition) -> bytes:
    return b"D" + definition.model_dump_json().encode()


def pack_past(past: Past) -> bytes:
    packed: bytes = msgpack.packb([past.slots.tolist(), past.counts.tolist(), past.values.tolist(), past.payloads])
    return b"I" + packed


def pack_records(picks: Picks) -> list[bytes]:
    pack, head, bonuses = _RECORD.pack, _RECORD.size, picks.bonuses
    if not sum(bonuses) < _FLOAT32_MAX:
        bonuses = [bonus if bonus < _FLOAT32_MAX else _FLOAT32_MAX for bonus in bonuses]
    return [
        pack(head + len(payload), flags, arm, probability, bonus, gap) + payload
        for flags, arm, probability, bonus, gap, payload in zip(
            picks.flags, picks.arms, picks.probabilities, bonuses, picks.gaps, picks.payloads, strict=True
        )
    ]


def deferred(record: bytes) -> bytes:
    return b"%b%c%b" % (record[:_FLAGS_OFFSET], record[_FLAGS_OFFSET] | DEFERRED, record[_FLAGS_OFFSET + 1 :])


class Record(NamedTuple):
    offset: int  # in its frame
    size: int
    flags: int
    slot: int
    probability: float
    payload: bytes


@dataclass(slots=True)
class Records:
    heads: NDArray[Any]
    payloads: list[bytes]

    @classmethod
    def parse(cls, frame: bytes, start: int, end: int) -> Self:
        if alike := cls._parse_alike(frame, start, end):
            return alike
        heads, payloads = [], []
        while start < end:
            body, stop = start + _RECORD.size, start + (frame[start] | frame[start + 1] << 8)
            if stop < body:
                raise ValueError("a record is shorter than its own head")
            heads.append(frame[start:body])
            payloads.append(frame[body:stop])
            start = stop
        return cls(np.frombuffer(b"".join(heads), _RECORD_FIELDS), payloads)

    @classmethod
    def _parse_alike(cls, frame: bytes, start: int, end: int) -> Self | None:
        """Records of one size, as all are but those with named features, need no walk from each to the next."""
        size = int.from_bytes(frame[start : min(start + 2, end)], "little")
        if size < _RECORD.size or (end - start) % size:
            return None
        heads = np.ndarray((end - start) // size, _RECORD_FIELDS, frame, start, (size,))
        if (heads["size"] != size).any():
            return None
        if size == _RECORD.size:
            return cls(heads, [b""] * len(heads))
        return cls(heads, [frame[place + _RECORD.size : place + size] for place in range(start, end, size)])

    def counted(self) -> "Records":
        """Those that do not wait for an exposure."""
        return self.where(self.heads["flags"] < DEFERRED)

    def where(self, wanted: NDArray[np.bool_]) -> "Records":
        places = wanted.nonzero()[0]
        if len(places) == len(self.payloads):
            return self
        return Records(self.heads[places], [self.payloads[place] for place in places.tolist()])

    def followed_by(self, more: "Records") -> "Records":
        if not more.payloads:
            return self
        return Records(np.concatenate([self.heads, more.heads]), self.payloads + more.payloads)

    def rows(self) -> Iterator[Record]:
        """For the decisions of a frame."""
        columns = [self.heads[field].tolist() for field in ("size", "flags", "slot", "probability")]
        return map(Record, accumulate(columns[0], initial=HEADER.size), *columns, self.payloads)

    def as_decisions(self) -> Decisions:
        return Decisions(
            self.heads["slot"].astype(np.intp),
            self.heads["flags"],
            self.heads["bonus"],
            self.heads["gap"],
            self.payloads,
        )


def decisions_in(frame: bytes) -> Records:
    return Records.parse(frame, HEADER.size, HEADER.unpack_from(frame)[1])


def only_decisions(frame: bytes) -> bytes | None:
    """The records of a frame that holds nothing else."""
    return frame[HEADER.size :] if has_events(frame) and not HEADER.unpack_from(frame)[2] else None


def count_featureless(records: bytes) -> int:
    """How many of these records, which have no payload, are not deferred."""
    return len(records[_FLAGS_OFFSET :: _RECORD.size].translate(None, _DEFERRED_FLAGS))


def rewards_in(frame: bytes) -> tuple[NDArray[Any], Records] | None:
    _, start, count = HEADER.unpack_from(frame)
    if not count:
        return None
    entries = np.frombuffer(frame, _REWARD_FIELDS, count, start)
    return entries, Records.parse(frame, start + entries.nbytes, len(frame))


def past_in(frame: bytes) -> Past:
    slots, counts, values, payloads = msgpack.unpackb(frame[1:])
    return Past(np.array(slots), np.array(counts), np.array(values), payloads)


def definition_in(frame: bytes) -> Definition:
    return Definition.model_validate_json(frame[1:])


def is_definition(frame: bytes) -> bool:
    return frame.startswith(b"D")


def has_events(frame: bytes) -> bool:
    return frame.startswith(b"E")
