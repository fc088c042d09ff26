"""What is sent to the scripts that read and extend the log, and what comes back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgpack

from optimist.store.frames import MICROSECONDS

# Redis's MessagePack library predates the binary type, and reads bytes only as strings.
_pack = msgpack.Packer(use_bin_type=False).pack

Verdict = Literal[b"applied", b"duplicate", b"ignored", b"late", b"unknown", b"out_of_range"]
ImportVerdict = Literal[b"applied", b"duplicate", b"stale", b"out_of_order"]

# A decision that stands only if its key is unset or holds what is expected:
# (key, whether that is a unit's, expected memo, records, note)
Claim = tuple[bytes, bool, bytes, bytes, bytes]

# A reward, or with False for its value an exposure:
# (a position or a unit's key, whether it is a unit's, value, reward id or False)
Feedback = tuple[bytes, bool, float | Literal[False], bytes | Literal[False]]


# How rewards combine, and the lowest and the highest total.
Rules = tuple[str, float, float]


@dataclass(slots=True)
class Tail:
    """What a reader lacked."""

    now: int
    head: int  # more frames follow if the last one here is earlier than this
    frames: list[tuple[int, bytes]] | Literal[False]  # False: the log does not go on from the reader's position


class Scan(NamedTuple):
    """A few of the retained frames after some time."""

    now: int
    expired: int  # nothing up to this time is retained
    frames: list[tuple[int, bytes]]


@dataclass(slots=True)
class Receipt:
    at: int  # the time of the frame
    closed: int  # no decision up to this time can be rewarded, whatever the window is now
    claims: list[int | bytes]  # the offset of each claim's records, or the memo that it lost to
    verdicts: list[Verdict]


@dataclass(slots=True)
class Commit:
    experiment: str
    writer: bytes
    sequence: int  # with `writer`, recognises a batch that is sent twice
    deadline: int  # on Redis's clock
    revision: int  # of the definition that the batch was checked and scored under
    position: int  # how far the writer has folded
    must_be_current: bool  # refuse the batch if the log has gone on from there
    rules: Rules | tuple[()]  # if there is feedback
    decisions: bytes
    claims: list[Claim]
    feedback: list[Feedback]


@dataclass(slots=True)
class Reply:
    tail: Tail
    receipt: Receipt | None  # None if the batch was refused, as stale or late, and nothing was written

    def lag(self) -> float:
        """The age in seconds of the oldest frame that the batch was scored without."""
        frames = self.tail.frames
        if not frames or (self.receipt and frames[0][0] == self.receipt.at):
            return 0.0
        return max(self.tail.now - frames[0][0], 0) / MICROSECONDS


def pack_commits(commits: list[Commit]) -> list[bytes]:
    """The script's arguments. Decisions go apart, as its own frames come back, to be copied less often."""
    terms = [
        (
            each.writer,
            each.sequence,
            each.deadline,
            each.revision,
            each.position,
            each.must_be_current,
            each.rules,
            each.claims,
            each.feedback,
        )
        for each in commits
    ]
    return [_pack(terms), *[commit.decisions for commit in commits]]


def parse_replies(packed: bytes, *own_frames: bytes) -> Iterator[Reply | None]:
    """None stands for an experiment that does not exist."""
    now, replies = unpack(packed)
    for reply, own_frame in zip(replies, own_frames, strict=True):
        if not reply:
            yield None
            continue
        head, frames, receipt = reply
        if own_frame:
            frames.append((head, own_frame))
        yield Reply(Tail(now, head, frames), Receipt(*receipt) if receipt else None)


def unpack(packed: bytes) -> Any:
    return msgpack.unpackb(packed, raw=True)
