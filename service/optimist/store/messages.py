"""What is sent to the scripts that read and extend the log, and what comes back. Lua uses the same field names."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypedDict

import msgpack
from msgspec import Struct, structs

from optimist.store.records import MICROSECONDS

# Redis's MessagePack library predates the binary type, and reads bytes only as strings.
pack = msgpack.Packer(use_bin_type=False).pack

RewardStatus = Literal[
    b"applied", b"duplicate", b"ignored", b"unexposed", b"late", b"unknown", b"early", b"out_of_range"
]
ImportStatus = Literal[b"applied", b"duplicate", b"stale", b"out_of_order"]


class Claim(NamedTuple):
    """Decisions under a unit or request id. They are logged only if that key holds nothing, or what is expected."""

    key: bytes
    by_unit: bool
    records: bytes
    assignment: bytes  # to be stored under the key, after the position of the records
    expected: bytes | Literal[False]  # a Lua array cannot hold nil
    previous_unit: bytes | Literal[False]  # becomes the same unit, if the key is new


class RewardRules(TypedDict):
    """How a decision's rewards combine, and the range that their total must stay in."""

    combine: str
    low: float
    high: float


class Feedback(TypedDict, total=False):
    """A reward or, without a value, an exposure. It names its decision by position, unit or request id."""

    position: bytes
    unit: bytes
    request: bytes
    value: float
    reward_id: bytes
    needs_exposure: bool  # it is ignored while its decision is deferred
    time: int  # when it happened
    metric: int  # see `Definition.metric_slots`
    rules: RewardRules  # of that metric


class Commit(Struct):
    """One experiment's batch of decisions and feedback, as `commit.lua` takes it."""

    writer: bytes
    sequence: int  # with `writer`, recognises a batch that is sent twice
    revision: int  # of the definition that the batch was checked and scored under
    position: int  # how far the writer has folded
    start_by: int = 0  # on Redis's clock. It is refused after that
    must_be_current: bool = False  # refuse the batch if the log has gone on from `position`
    claims: list[Claim] | None = None
    feedback: list[Feedback] | None = None
    rules: RewardRules | None = None  # if the feedback has rewards
    attachments: dict[bytes, bytes] | None = None  # see `engine/attachments.py`
    records: bytes = b""  # of the decisions that have no key

    def add_feedback(self, feedback: list[Feedback]) -> int:
        """Add rewards or exposures, and return the place of the first among the receipt's statuses."""
        earlier = self.feedback or []
        self.feedback = earlier + feedback
        return len(earlier)

    def attach(self, name: bytes, content: bytes) -> None:
        """Add an attachment."""
        self.attachments = self.attachments or {}
        self.attachments[name] = content

    def arguments(self) -> tuple[bytes, bytes]:
        """Return the script's two arguments: its other fields as MessagePack values in a row, and its records."""
        return pack(structs.astuple(self)[:-1])[1:], self.records  # the first byte would make them an array


# Naming the fields costs Redis more than a command does. So these are sent in order, and named by a Lua function.
LUA_TYPES = {"Claim": Claim._fields, "Commit": Commit.__struct_fields__[:-1]}


class Tail(Struct):
    """The frames that a reader lacked."""

    now: int
    head: int  # more frames follow if the last one here is earlier than this
    frames: list[tuple[int, bytes]] | None  # None: the log does not go on from the reader's position

    @classmethod
    def parse(cls, reply: list[Any]) -> Tail:
        """Read what `tail_after` in `log.lua` returned."""
        now, head, paged = reply
        return Tail(now, head, joined_pages(paged))

    def foreign_bytes(self) -> int:
        """Return the size of the frames that the reader did not just write itself."""
        return sum([len(frame) for _, frame in self.frames or ()])


class Scan(NamedTuple):
    """A few of the retained frames after some time."""

    now: int
    expired: int  # nothing up to this time is retained
    frames: list[tuple[int, bytes]]


class Receipt(Struct):
    """What became of a batch that Redis accepted. `commit.lua` packs the fields in this order."""

    at: int  # the time of its frame
    closed: int  # no decision up to this time can be rewarded, whatever the window is now
    claims: list[int | bytes]  # for each, the offset of its records, or else what its key holds
    statuses: list[RewardStatus]  # for each piece of feedback


class Reply(Tail):
    """Redis's answer to one `Commit`."""

    receipt: Receipt | None  # None if the batch was refused, as stale or late, and nothing was written

    def foreign_bytes(self) -> int:
        is_all_own = self.frames and self.receipt and self.frames[0][0] == self.receipt.at == self.head
        return 0 if is_all_own else super().foreign_bytes()

    def lag(self) -> float:
        """Return the age in seconds of the oldest frame that the batch was scored without."""
        return max(self.now - self.frames[0][0], 0) / MICROSECONDS if self.frames and self.foreign_bytes() else 0.0


def parse_replies(now: int, *values: Any) -> Iterator[Reply | None]:
    """Read what `commit.lua` returned. None stands for an experiment that does not exist."""
    in_turn = iter(values)
    for head, missing, receipt, own_frame in zip(in_turn, in_turn, in_turn, in_turn):  # noqa: B905
        frames = [] if missing == b"" else joined_pages(missing)
        if own_frame:
            frames.append((head, own_frame))
        yield Reply(now, head, frames, Receipt(*unpack(receipt)) if receipt else None) if head else None


def joined_pages(paged: list[Any] | None) -> Any:
    """Return whole frames, given each one's time and pages. Joining long strings in Lua would hold Redis up."""
    return paged and [(at, b"".join(pages)) for at, *pages in paged]


def unpack(packed: bytes) -> Any:
    """Decode a script's MessagePack, in which all strings are bytes."""
    return msgpack.unpackb(packed, raw=True)
