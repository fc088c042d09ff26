"""The bytes of one decision in the log. All numbers are little-endian, and times are microseconds on Redis's clock.

head       its size, flags, slot, probability, bonus and gap
payload    what its learner keeps of its features
labels     only if it is flagged `LABELLED`: its `Labels` as a MessagePack array, and that array's size
trial      only if it is flagged `RETURNING`: the time, offset, slot and flags of the decision that assigned its
           unit, and whether this one enrols the unit or switches its arm
"""

import struct
from functools import lru_cache
from typing import Any, NamedTuple, Self

import msgpack
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from optimist.arrays import Bools, Floats
from optimist.decisions.batch import DecisionBatch
from optimist.stats.events import DEFERRED, LABELLED, NO_LABELS, RETURNING, Decisions, Labels, Trials

MICROSECONDS = 1_000_000

_HEAD = struct.Struct("<HBHfff")
_HEAD_FIELDS = np.dtype(
    [("size", "<u2"), ("flags", "u1"), ("slot", "<u2"), ("probability", "<f4"), ("bonus", "<f4"), ("gap", "<f4")]
)
_TRIAL = struct.Struct("<QIHB??")
_TRIAL_FIELDS = np.dtype(
    [("at", "<u8"), ("offset", "<u4"), ("slot", "<u2"), ("flags", "u1"), ("switches", "?"), ("enrols", "?")]
)
TRIAL_SIZE = _TRIAL.size
_FLAGS_OFFSET = 2
_pack_labels = msgpack.Packer(use_single_float=True).pack
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class TrialStart(NamedTuple):
    """The decision that assigned a unit. The order of its fields is part of the stored format."""

    at: int
    offset: int
    slot: int
    flags: int


def pack_records(decisions: DecisionBatch) -> list[bytes]:
    """Return the record of each decision."""
    pack, head, bonuses = _HEAD.pack, _HEAD.size, decisions.bonuses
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


def flags_of(record: bytes) -> int:
    """Return a record's flags."""
    return record[_FLAGS_OFFSET]


def flagged(record: bytes, flags: int) -> bytes:
    """Return a record with more flags set."""
    return b"%b%c%b" % (record[:_FLAGS_OFFSET], record[_FLAGS_OFFSET] | flags, record[_FLAGS_OFFSET + 1 :])


def labelled(record: bytes, labels: Labels) -> bytes:
    """Return a record with labels. This comes before `returning`."""
    packed: bytes = _pack_labels(labels)
    size = (len(record) + len(packed) + 2).to_bytes(2, "little")
    return size + flagged(record, LABELLED)[2:] + packed + len(packed).to_bytes(2, "little")


@lru_cache(1024)
def _read_labels(packed: bytes) -> Labels:
    return Labels(*msgpack.unpackb(packed))


def returning(record: bytes, start: TrialStart, *, switches: bool) -> bytes:
    """Return a record as a later decision of a unit's trial. `units.lua` says whether it enrols the unit."""
    size = (len(record) + TRIAL_SIZE).to_bytes(2, "little")
    return size + flagged(record, RETURNING)[2:] + _TRIAL.pack(*start, switches, False)


class Records(Struct):
    """Logged decisions: their fixed-size heads as one array, and the rest of each."""

    heads: NDArray[Any]
    bodies: list[bytes]

    @classmethod
    def parse(cls, frame: bytes, start: int, end: int) -> Self:
        """Read the records between two offsets of a frame."""
        if alike := cls._parse_alike(frame, start, end):
            return alike
        heads, bodies = [], []
        while start < end:
            body, stop = start + _HEAD.size, start + (frame[start] | frame[start + 1] << 8)
            if stop < body:
                raise ValueError("a record is shorter than its own head")
            heads.append(frame[start:body])
            bodies.append(frame[body:stop])
            start = stop
        return cls(np.frombuffer(b"".join(heads), _HEAD_FIELDS), bodies)

    @classmethod
    def _parse_alike(cls, frame: bytes, start: int, end: int) -> Self | None:
        """Read records that are all of one size, which needs no walk from each to the next, or return None."""
        size = int.from_bytes(frame[start : min(start + 2, end)], "little")
        if size < _HEAD.size or (end - start) % size:
            return None
        heads = np.ndarray((end - start) // size, _HEAD_FIELDS, frame, start, (size,))
        if (heads["size"] != size).any():
            return None
        if size == _HEAD.size:
            return cls(heads, [b""] * len(heads))
        return cls(heads, [frame[place + _HEAD.size : place + size] for place in range(start, end, size)])

    def exposed(self) -> Records:
        """Return those that do not wait for an exposure."""
        return self.where(self.heads["flags"] < DEFERRED)

    def where(self, wanted: Bools) -> Records:
        """Return those that a mask selects."""
        places = wanted.nonzero()[0]
        if len(places) == len(self.bodies):
            return self
        return Records(self.heads[places], [self.bodies[place] for place in places.tolist()])

    def followed_by(self, more: Records) -> Records:
        """Return these and then others."""
        if not more.bodies:
            return self
        return Records(np.concatenate([self.heads, more.heads]), self.bodies + more.bodies)

    def contents(self) -> tuple[list[bytes], list[Labels] | None]:
        """Return each record's payload and, if any has them, its labels."""
        payloads = self.bodies.copy()
        for place in self._returning():
            payloads[place] = payloads[place][:-TRIAL_SIZE]
        if not (places := (self.heads["flags"] & LABELLED).nonzero()[0].tolist()):
            return payloads, None
        labels = [NO_LABELS] * len(payloads)
        for place in places:
            body = payloads[place]
            start = -2 - (body[-2] | body[-1] << 8)
            payloads[place], labels[place] = body[:start], _read_labels(body[start:-2])
        return payloads, labels

    def trials(self, made_at: Floats, enrols: Bools) -> Trials:
        """Return the trial of each of these decisions, which were made at those times."""
        trials = Trials(self.heads["slot"].astype(np.intp), self.heads["flags"].copy(), made_at.copy(), enrols)
        if places := self._returning():
            earlier = _as_trials(self._trial_starts(places))
            trials.slots[places], trials.flags[places] = earlier.slots, earlier.flags
            trials.assigned_at[places] = earlier.assigned_at
        return trials

    def as_decisions(self) -> Decisions:
        """Return them as the model takes them."""
        heads = self.heads
        decisions = Decisions(heads["slot"].astype(np.intp), heads["flags"], heads["bonus"], heads["gap"], self.bodies)
        if not (heads["flags"] & (RETURNING | LABELLED)).any():
            return decisions
        decisions.payloads, decisions.labels = self.contents()
        if places := self._returning():
            starts = self._trial_starts(places)
            decisions.returning, decisions.switches = _as_trials(starts), starts["switches"]
        return decisions

    def _returning(self) -> list[int]:
        places: list[int] = (self.heads["flags"] & RETURNING).nonzero()[0].tolist()
        return places

    def _trial_starts(self, places: list[int]) -> NDArray[Any]:
        return np.frombuffer(b"".join([self.bodies[place][-TRIAL_SIZE:] for place in places]), _TRIAL_FIELDS)


def _as_trials(starts: NDArray[Any]) -> Trials:
    return Trials(starts["slot"].astype(np.intp), starts["flags"], starts["at"] / MICROSECONDS, starts["enrols"])
