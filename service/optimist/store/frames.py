"""The bytes of the log. All numbers are little-endian, and all times are microseconds on Redis's clock.

    definition frame   "D", then JSON
    event frame        "E", where the decisions end, how many rewards follow;
                       the decision records; one fixed-size entry per reward; each reward's decision record
    decision record    its size, flags, slot, probability, bonus, gap; then its payload
    import frame       "I", then the MessagePack array [slots, counts, values, payloads]

A reward carries a copy of its decision's record, so replay never needs a frame that was trimmed.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, Self

import msgpack
import numpy as np
from numpy.typing import NDArray

from optimist.decisions.batch import DecisionBatch
from optimist.experiments.definition import Definition
from optimist.stats.events import DEFERRED, Decisions, ImportedResults

MICROSECONDS = 1_000_000

# The first byte of a frame.
DEFINITION, EVENTS, IMPORT = b"D", b"E", b"I"

HEADER = struct.Struct("<cII")
_REWARD_STATE = struct.Struct("<Qd")  # of a decision: the time from which it counts, and its reward so far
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

# The same layouts, for the scripts.
LUA_CONSTANTS = {
    "EVENTS": EVENTS.decode(),
    "HEADER": "<c1I4I4",
    "HEADER_SIZE": HEADER.size,
    "POSITION": "<I8I4I4",
    "REWARD_STATE": "<I8d",
    "REWARD_ENTRY": "<I8I4I8ddB",
}


def pack_definition(definition: Definition) -> bytes:
    """Return the frame of a definition."""
    return DEFINITION + definition.model_dump_json().encode()


def pack_import(imported: ImportedResults) -> bytes:
    """Return the frame of an import."""
    packed: bytes = msgpack.packb(
        [imported.slots.tolist(), imported.counts.tolist(), imported.values.tolist(), imported.payloads]
    )
    return IMPORT + packed


def pack_records(decisions: DecisionBatch) -> list[bytes]:
    """Return the record of each decision."""
    pack, head, bonuses = _RECORD.pack, _RECORD.size, decisions.bonuses
    if not sum(bonuses) < _FLOAT32_MAX:
        bonuses = [bonus if bonus < _FLOAT32_MAX else _FLOAT32_MAX for bonus in bonuses]
    return [
        pack(head + len(payload), flags, arm, probability, bonus, gap) + payload
        for flags, arm, probability, bonus, gap, payload in zip(
            decisions.flags,
            decisions.arms,
            decisions.probabilities,
            bonuses,
            decisions.gaps,
            decisions.payloads,
            strict=True,
        )
    ]


def pack_events(records: list[bytes], rewards: Sequence[tuple[bytes, int, float]] = ()) -> bytes:
    """Build an event frame as `commit.lua` does. Each reward is its decision's record, that one's time, and a value."""
    decisions = b"".join(records)
    entries = np.array([(at, 0, at, value, np.nan, False) for _, at, value in rewards], _REWARD_FIELDS)
    header = HEADER.pack(EVENTS, HEADER.size + len(decisions), len(rewards))
    return b"".join([header, decisions, entries.tobytes(), *(record for record, _, _ in rewards)])


def deferred(record: bytes) -> bytes:
    """Return a record with its `DEFERRED` flag set."""
    return b"%b%c%b" % (record[:_FLAGS_OFFSET], record[_FLAGS_OFFSET] | DEFERRED, record[_FLAGS_OFFSET + 1 :])


class Record(NamedTuple):
    """One logged decision."""

    offset: int  # in its frame
    size: int
    flags: int
    slot: int
    probability: float
    payload: bytes


@dataclass(slots=True)
class Records:
    """Logged decisions: their fixed-size heads as one array, and their payloads."""

    heads: NDArray[Any]
    payloads: list[bytes]

    @classmethod
    def parse(cls, frame: bytes, start: int, end: int) -> Self:
        """Read the records between two offsets of a frame."""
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
        """Read records that are all of one size, which needs no walk from each to the next, or return None."""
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
        """Return those that do not wait for an exposure."""
        return self.where(self.heads["flags"] < DEFERRED)

    def where(self, wanted: NDArray[np.bool_]) -> "Records":
        """Return those that a mask selects."""
        places = wanted.nonzero()[0]
        if len(places) == len(self.payloads):
            return self
        return Records(self.heads[places], [self.payloads[place] for place in places.tolist()])

    def followed_by(self, more: "Records") -> "Records":
        """Return these and then others."""
        if not more.payloads:
            return self
        return Records(np.concatenate([self.heads, more.heads]), self.payloads + more.payloads)

    def rows(self) -> Iterator[Record]:
        """Yield the decisions of a frame one by one, with their offsets."""
        columns = [self.heads[field].tolist() for field in ("size", "flags", "slot", "probability")]
        return map(Record, accumulate(columns[0], initial=HEADER.size), *columns, self.payloads)

    def as_decisions(self) -> Decisions:
        """Return them as the model takes them."""
        return Decisions(
            self.heads["slot"].astype(np.intp),
            self.heads["flags"],
            self.heads["bonus"],
            self.heads["gap"],
            self.payloads,
        )


def decisions_in(frame: bytes) -> Records:
    """Return the decisions of an event frame."""
    return Records.parse(frame, HEADER.size, HEADER.unpack_from(frame)[1])


def only_decisions(frame: bytes) -> bytes | None:
    """Return the records of a frame that holds nothing else."""
    return frame[HEADER.size :] if has_events(frame) and not HEADER.unpack_from(frame)[2] else None


def count_featureless(records: bytes) -> int:
    """Return how many of these records, which have no payload, are not deferred."""
    return len(records[_FLAGS_OFFSET :: _RECORD.size].translate(None, _DEFERRED_FLAGS))


def rewards_in(frame: bytes) -> tuple[NDArray[Any], Records] | None:
    """Return the reward entries of an event frame, with the record of each, if it has any."""
    _, start, count = HEADER.unpack_from(frame)
    if not count:
        return None
    entries = np.frombuffer(frame, _REWARD_FIELDS, count, start)
    return entries, Records.parse(frame, start + entries.nbytes, len(frame))


def import_in(frame: bytes) -> ImportedResults:
    """Read an import frame."""
    slots, counts, values, payloads = msgpack.unpackb(frame[1:])
    return ImportedResults(np.array(slots), np.array(counts), np.array(values), payloads)


def definition_in(frame: bytes) -> Definition:
    """Read a definition frame."""
    return Definition.model_validate_json(frame[1:])


def total_in(reward_state: bytes) -> float:
    """Return a decision's reward so far, or NaN if it has only been exposed."""
    total: float = _REWARD_STATE.unpack(reward_state)[1]
    return total


def has_events(frame: bytes) -> bool:
    """Say whether a frame holds decisions or rewards."""
    return frame.startswith(EVENTS)
