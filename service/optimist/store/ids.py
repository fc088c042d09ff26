"""Decision ids, and the digests under which callers' own ids are stored.

A decision id is `<experiment>.<position><signature>` in hex. It points into the log, so a decision needs no key
of its own, and it is signed, so an altered id cannot name someone else's decision.
"""

import hashlib
import hmac
import re
import struct

import numpy as np

from optimist.errors import UnknownDecisionError
from optimist.schema.fields import NAME_PATTERN

# A position is the frame's time, and the record's offset and size in it: for one, for an array, and for the scripts.
POSITION = struct.Struct("<QII")
POSITION_FIELDS = np.dtype([("at", "<u8"), ("offset", "<u4"), ("size", "<u4")])
LUA_POSITION = "<I8I4I4"

_is_name = re.compile(NAME_PATTERN).fullmatch
_SIGNATURE_BYTES = 9
_TOKEN_LENGTH = 2 * (POSITION.size + _SIGNATURE_BYTES)


class Signer:
    """Holds the secret of one experiment. Deleting or resetting it makes a new one, which voids the old ids."""

    def __init__(self, experiment: str, secret: bytes) -> None:
        self._prefix = experiment + "."
        self._signature = hashlib.blake2s(key=secret, digest_size=_SIGNATURE_BYTES)
        self._digest = hashlib.blake2s(key=secret, digest_size=16)

    def decision_id(self, at: int, offset: int, size: int) -> str:
        """Return the id of the decision at that position."""
        return self.signed(POSITION.pack(at, offset, size))

    def signed(self, position: bytes) -> str:
        """Return the id of the decision at a packed position."""
        signature = self._signature.copy()
        signature.update(position)
        return self._prefix + (position + signature.digest()).hex()

    def position(self, decision_id: str) -> bytes:
        """Return the position in a decision id, or raise `UnknownDecisionError` unless its signature holds."""
        try:
            position = bytes.fromhex(decision_id[-_TOKEN_LENGTH : -2 * _SIGNATURE_BYTES])
            genuine = self.signed(position)
        except ValueError:
            raise UnknownDecisionError from None
        if not hmac.compare_digest(decision_id.encode(), genuine.encode()):
            raise UnknownDecisionError
        return position

    def digest(self, text: str) -> bytes:
        """Return a keyed 16-byte hash of a unit, request or reward id. The id itself is never stored."""
        digest = self._digest.copy()
        digest.update(text.encode())
        return digest.digest()


def experiment_of(decision_id: str) -> str:
    """Return the experiment that a decision id names."""
    name, _, token = decision_id.rpartition(".")
    if len(token) != _TOKEN_LENGTH or not _is_name(name):
        raise UnknownDecisionError
    return name
