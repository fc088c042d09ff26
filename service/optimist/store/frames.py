"""The frames of the log. All numbers are little-endian, and all times are microseconds on Redis's clock.

    definition   "D", then JSON
    events       "V", where the decisions end, and how many entries follow;
                 the records of the decisions; an entry for each reward or exposure; the record of each one's decision
    import       "I", then the MessagePack array [slots, counts, values, payloads], with positions if there are any

An entry comes with a copy of its decision's record, so replay never needs a frame that was trimmed.
"""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from optimist.experiments.definition import Definition
from optimist.stats.events import ImportedResults, Labels
from optimist.store.ids import LUA_POSITION, POSITION_FIELDS
from optimist.store.records import TRIAL_SIZE, Records

# The first byte of a frame.
DEFINITION, EVENTS, IMPORT = b"D", b"V", b"I"
FORMAT_1_EVENTS = b"E"  # the same as `EVENTS`, but for its entries

HEADER = struct.Struct("<cII")
_REWARD_STATE = struct.Struct("<Qd")  # of a decision: the time from which it counts, and its reward so far
_ENTRY = np.dtype(
    [
        ("decided", "<u8"),
        ("counted", "<u8"),  # later than `decided` if the decision was deferred
        ("total", "<f8"),  # of the decision's rewards. NaN for an exposure
        ("previous", "<f8"),  # NaN before its first reward
        ("counts", "?"),  # whether this makes a deferred decision count
        ("enrols", "?"),  # whether this is the first exposure of its trial
        ("sum_before", "<f8"),  # of the rewards of the trial's exposed decisions
        ("rewarded_before", "<u4"),  # how many of those decisions had one
        ("sum_after", "<f8"),
        ("rewarded_after", "<u4"),
        ("metric", "u1"),  # see `Definition.metric_slots`. 0 for the reward
    ]
)
_FORMAT_1_ENTRY = np.dtype(
    [("decided", "<u8"), ("offset", "<u4"), ("counted", "<u8"), ("total", "<f8"), ("previous", "<f8"), ("counts", "?")]
)

# The allocation that a page fills if its frame has no records, and what the stream adds to a page within it.
PAGE_WITHOUT_RECORDS, PAGE_OVERHEAD = 16_384, 48

# The same layouts, for the scripts.
LUA_CONSTANTS = {
    "PAGE_WITHOUT_RECORDS": PAGE_WITHOUT_RECORDS,
    "PAGE_OVERHEAD": PAGE_OVERHEAD,
    "EVENTS": EVENTS.decode(),
    "HEADER": "<c1I4I4",
    "HEADER_SIZE": HEADER.size,
    "POSITION": LUA_POSITION,
    "REWARD_STATE": "<I8d",
    "ENTRY": "<I8I8ddBBdI4dI4B",
    "TRIAL_SIZE": TRIAL_SIZE,
}


def pack_definition(definition: Definition) -> bytes:
    """Return the frame of a definition."""
    return DEFINITION + definition.model_dump_json().encode()


def pack_import(imported: ImportedResults) -> bytes:
    """Return the frame of an import."""
    columns = [imported.slots.tolist(), imported.counts.tolist(), imported.values.tolist(), imported.payloads]
    if imported.labels:
        columns.append([labels.position for labels in imported.labels])
    packed: bytes = msgpack.packb(columns)
    return IMPORT + packed


def pack_events(records: list[bytes], rewards: Sequence[tuple[bytes, int, float]] = ()) -> bytes:
    """Build an event frame as `commit.lua` does, for decisions without units that get one reward at most.

    Each reward is its decision's record, that decision's time, and a value.
    """
    decisions = b"".join(records)
    entries = np.array([(at, at, value, np.nan, False, False, 0, 0, value, 1, 0) for _, at, value in rewards], _ENTRY)
    header = HEADER.pack(EVENTS, HEADER.size + len(decisions), len(rewards))
    return b"".join([header, decisions, entries.tobytes(), *(record for record, _, _ in rewards)])


def pages_of(frame: bytes) -> list[bytes]:
    """Cut a definition's or an import's frame into the log's pages. Doing that in Lua would hold Redis up."""
    size = PAGE_WITHOUT_RECORDS - PAGE_OVERHEAD
    return [frame[start : start + size] for start in range(0, len(frame), size)]


def has_events(frame: bytes) -> bool:
    """Say whether a frame holds decisions, rewards or exposures."""
    return frame.startswith((EVENTS, FORMAT_1_EVENTS))


def decisions_in(frame: bytes) -> Records:
    """Return the decisions of an event frame."""
    return Records.parse(frame, HEADER.size, HEADER.unpack_from(frame)[1])


def decisions_in_all(logged: list[tuple[int, bytes]]) -> tuple[Records, NDArray[Any]]:
    """Return the decisions of frames of any kind, with the position of each."""
    logged = [(at, frame[HEADER.size : HEADER.unpack_from(frame)[1]]) for at, frame in logged if has_events(frame)]
    joined = b"".join([decisions for _, decisions in logged])
    records, frame_starts = Records.parse(joined, 0, len(joined)), np.cumsum([0, *(len(each) for _, each in logged)])
    positions = np.empty(len(records.heads), POSITION_FIELDS)
    positions["size"] = sizes = records.heads["size"].astype(np.intp)
    starts = sizes.cumsum() - sizes
    owners = frame_starts.searchsorted(starts, "right") - 1
    positions["at"] = np.array([at for at, _ in logged], np.uint64)[owners]
    positions["offset"] = starts - frame_starts[owners] + HEADER.size
    return records, positions


def count_events(frame: bytes, most: int) -> tuple[int, int]:
    """Count the decisions of an event frame, up to about that many, and its rewards and exposures."""
    _, end, entries = HEADER.unpack_from(frame)
    start, decisions = HEADER.size, 0
    while start < end and decisions < most:
        start, decisions = start + (frame[start] | frame[start + 1] << 8), decisions + 1
    return decisions, entries


def entry_count(frame: bytes) -> int:
    """Return how many rewards and exposures an event frame has."""
    count: int = HEADER.unpack_from(frame)[2]
    return count


def joined(frames: list[bytes]) -> bytes:
    """Return one event frame that holds the events of several, in their order."""
    decisions, entries, records, count = [], [], [], 0
    for frame in frames:
        _, end, own = HEADER.unpack_from(frame)
        decisions.append(frame[HEADER.size : end])
        if own:
            entries.append(frame[end : end + own * _ENTRY.itemsize])
            records.append(frame[end + own * _ENTRY.itemsize :])
            count += own
    return b"".join(
        [HEADER.pack(EVENTS, HEADER.size + sum(map(len, decisions)), count), *decisions, *entries, *records]
    )


def entries_in(frame: bytes) -> tuple[NDArray[Any], Records] | None:
    """Return the rewards and exposures of an event frame, with the record of each, if it has any."""
    kind, start, count = HEADER.unpack_from(frame)
    if not count:
        return None
    entries = np.frombuffer(frame, _ENTRY if kind == EVENTS else _FORMAT_1_ENTRY, count, start)
    records = Records.parse(frame, start + entries.nbytes, len(frame))
    return entries if kind == EVENTS else _from_format_1(entries), records


def _from_format_1(old: NDArray[Any]) -> NDArray[Any]:
    """Convert entries of format 1, in which every decision was a trial of its own."""
    entries = np.zeros(len(old), _ENTRY)
    for field in ("decided", "counted", "total", "previous", "counts"):
        entries[field] = old[field]
    entries["enrols"] = old["counts"]
    for moment, totals in (("before", old["previous"]), ("after", old["total"])):
        entries[f"sum_{moment}"], entries[f"rewarded_{moment}"] = np.nan_to_num(totals), ~np.isnan(totals)
    return entries


def import_in(frame: bytes) -> ImportedResults:
    """Read an import frame."""
    slots, counts, values, payloads, *positions = msgpack.unpackb(frame[1:])
    labels = list(map(Labels, positions[0])) if positions else None
    return ImportedResults(np.array(slots), np.array(counts), np.array(values), payloads, labels)


@lru_cache(1)  # it is read once to see how large its model is, and then to fold it
def definition_in(frame: bytes) -> Definition:
    """Read a definition frame."""
    return Definition.model_validate_json(frame[1:])


def total_in(reward_state: bytes) -> float:
    """Return a decision's reward so far, or NaN if it has only been exposed."""
    total: float = _REWARD_STATE.unpack_from(reward_state)[1]
    return total


def attached(stored: bytes | None, at: int) -> bytes | None:
    """Return an attachment's content, unless it is gone or was first stored after that time, as after an erasure."""
    return stored[16:] if stored and int.from_bytes(stored[8:16], "little") <= at else None
