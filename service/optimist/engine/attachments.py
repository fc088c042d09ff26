"""What the log keeps beside its records: a decision's candidates, which are large, and ids, which can be erased.

An attachment is a field among the reward states. A record's labels name it, and it lasts as long as the log does.
"""

import zlib
from hashlib import blake2s
from itertools import compress

import msgpack

from optimist import limits
from optimist.models.actions import DecisionRequest
from optimist.stats.events import RANDOM, Labels
from optimist.store.messages import Commit
from optimist.store.records import flags_of


def with_candidates(labels: Labels, request: DecisionRequest, record: bytes, commit: Commit) -> Labels | None:
    """Attach the actions that a decision was drawn from, if it was drawn at random. Equal sets are kept once."""
    if not flags_of(record) & RANDOM:
        return None
    eligible, actions = request.eligible.tolist(), request.actions
    packed = msgpack.packb([list(compress(each, eligible)) for each in (actions.ids, actions.features)])
    if len(packed) > limits.CANDIDATE_BYTES:
        return None
    if (field := blake2s(packed, digest_size=16).digest()) not in (commit.attachments or ()):
        commit.attach(field, zlib.compress(packed, 1))
    return labels._replace(candidates=field)


def candidates_in(attachment: bytes) -> tuple[list[str], list[bytes]]:
    """Return the ids and the packed features of attached actions."""
    ids, features = msgpack.unpackb(zlib.decompress(attachment))
    return ids, features


def with_unit(labels: Labels, unit: str, unit_key: bytes, commit: Commit) -> Labels:
    """Attach a unit's id. Its field is its key reversed, which `erase.lua` can work out."""
    commit.attach(unit_key[::-1], unit.encode())
    return labels._replace(unit=unit_key[::-1])
