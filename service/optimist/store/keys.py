"""Where an experiment lives. The braces are a hash tag, which keeps all its keys on one Cluster node."""

from functools import lru_cache
from typing import NamedTuple


class Keys(NamedTuple):
    """Every script is given all of these, in this order."""

    meta: bytes  # hash: where the log starts and ends, lifetimes, counters
    log: bytes  # stream: decisions, rewards and definitions
    snapshot: bytes  # hash: the statistics as of one position in the log
    marks: bytes  # hash: what was rewarded, and which request and reward ids were seen
    marks_due: bytes  # stream: fields of `marks`, by the time when they were written
    units: bytes  # hash: each unit's latest decision
    units_due: bytes  # stream: fields of `units`, likewise
    receipts: bytes  # hash: each writer's last answer, in case that it asks again


@lru_cache(4096)
def keys_of(experiment: str, prefix: str = "") -> Keys:
    return Keys(*(f"optimist:{{{experiment}}}:{prefix}{part}".encode() for part in Keys._fields))


def draft_key(experiment: str) -> bytes:
    """A hash: the next snapshot, while it is being sent."""
    return keys_of(experiment, "draft:").snapshot
