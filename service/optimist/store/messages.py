"""What is sent to the scripts that read and extend the log, and what comes back."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import msgpack

from optimist.schema.reward import RewardSpec

Verdict = Literal[b"applied", b"duplicate", b"ignored", b"late", b"unknown", b"out_of_range"]
ImportVerdict = Literal[b"applied", b"duplicate", b"stale", b"out_of_order"]

# A decision that stands only if its key is unset or holds what is expected:
# (key, whether that is a unit's, expected memo, records, note)
Claim = tuple[bytes, bool, bytes, bytes, bytes]

# A reward, or with False for its value an exposure:
# (a position or a unit's key, whether it is a unit's, value, reward id or False)
Report = tuple[bytes, bool, float | Literal[False], bytes | Literal[False]]


class Tail(NamedTuple):
    """What a reader lacked."""

    now: int
    head: int  # more frames follow if the last one here is earlier than this
    frames: list[tuple[int, bytes]] | Literal[False]  # False: the log does not go on from the reader's position


class Scan(NamedTuple):
    """A few of the retained frames after some time."""

    now: int
    expired: int  # nothing up to this time is retained
    frames: list[tuple[int, bytes]]


class Receipt(NamedTuple):
    at: int  # the time of the frame
    closed: int  # no decision up to this time can be rewarded, whatever the window is now
    claims: list[int | bytes]  # the offset of each claim's records, or the memo that it lost to
    verdicts: list[Verdict]


@dataclass(slots=True)
class Commit:
    writer: bytes
    sequence: int  # with `writer`, recognises a batch that is sent twice
    deadline: int  # on Redis's clock
    revision: int  # of the definition that the batch was checked and scored under
    position: int  # how far the writer has folded
    must_be_current: bool  # refuse the batch if the log has gone on from there
    reward: RewardSpec
    decisions: bytes
    claims: list[Claim]
    reports: list[Report]

    def pack(self) -> bytes:
        """All but `decisions`, which go as an argument of their own."""
        low, high = self.reward.bounds
        rules = {"combine": self.reward.combine, "low": low, "high": high}
        terms = (
            self.writer,
            self.sequence,
            self.deadline,
            self.revision,
            self.position,
            self.must_be_current,
        )
        # Redis's MessagePack library predates the binary type, and reads bytes only as strings.
        packed: bytes = msgpack.packb((*terms, rules, self.claims, self.reports), use_bin_type=False)
        return packed


@dataclass(slots=True)
class Reply:
    tail: Tail
    receipt: Receipt | None  # None if the batch was refused, as stale or late, and nothing was written

    @classmethod
    def parse(cls, packed: bytes, own_frame: bytes | None = None) -> Self:
        """The batch's own frame comes apart from the others, if it is the next that its writer lacks."""
        tail, receipt = unpack(packed)
        if own_frame:
            tail[2].append((tail[1], own_frame))
        return cls(Tail(*tail), Receipt(*unpack(receipt)) if receipt else None)


def unpack(packed: bytes) -> Any:
    return msgpack.unpackb(packed, raw=True)
