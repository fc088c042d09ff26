"""Named features as the log keeps them, and as a flat list of what a model can learn from."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import msgpack
import numpy as np

from optimist import limits
from optimist.errors import InvalidRequestError
from optimist.schema.requests import Action

Row = dict[str, Any]
Item = tuple[str, Any]  # a feature, with a number, a vector, or a category: a string or a boolean

ID = ""  # an action's id is one more feature, under a name that no caller can use
EXACT_BYTES = 2_048  # in a larger row, vectors are kept as 32-bit floats
LISTED_IDS = 64  # a list of this many integers at most may be ids, as well as a vector
ARM_BYTES = limits.NAMED_BYTES - 5 * limits.TEXT_LENGTH  # leaves room for any id

_pack = msgpack.Packer().pack
_find_words = re.compile(r"\w+").findall


def pack_row(features: Any, action_id: str | None = None) -> bytes:
    """Return the bytes that the log keeps of named features, and of an action's id."""
    row = features or {}
    if action_id is not None:
        row = {**row, ID: action_id}
    packed: bytes = _pack(row)
    if len(packed) > EXACT_BYTES and len(packed := _pack(_mapped(row, _compact))) > limits.NAMED_BYTES:
        field = "context" if action_id is None else "features"
        raise InvalidRequestError(f"{field}: named features may take {limits.NAMED_BYTES:,} bytes in all.")
    return packed


def pack_actions(actions: list[Action]) -> list[bytes]:
    """Pack the named features of a request's actions."""
    return [getattr(each, "packed", None) or pack_row(each.get("features"), each["id"]) for each in actions]


def packed_size(features: Row) -> int:
    """Return how many bytes features take, where they are large."""
    return len(_pack(_mapped(features, _compact)))


def unpack_row(packed: bytes) -> Row | None:
    """Return the features that `pack_row` was given. A decision from before there were any has None."""
    if not packed:
        return None
    row: Row = msgpack.unpackb(packed)
    row.pop(ID, None)
    return _mapped(row, _expanded) if len(packed) > EXACT_BYTES / 4 else row


def unpack_rows(packed: list[bytes]) -> list[Row]:
    """Return many rows as they are stored, in one call."""
    joined = b"".join(packed if all(packed) else [each or _pack({}) for each in packed])
    rows: list[Row] = msgpack.unpackb(msgpack.Packer().pack_array_header(len(packed)) + joined)
    return rows


def items_of(packed: bytes) -> list[Item]:
    """Flatten a row. A nested feature is named `outer.inner`, and a text also gives each of its words."""
    row: Row = msgpack.unpackb(packed) if packed else {}
    for value in row.values():
        kind = type(value)
        if kind is not float and kind is not bool and (kind is not str or " " in value or not value.isprintable()):
            return list(_flattened(row, ""))
    return list(row.items())


def _flattened(row: Row, prefix: str) -> Iterator[Item]:
    for name, value in row.items():
        feature, kind = prefix + name, type(value)
        if kind is dict:
            yield from _flattened(value, f"{feature}.")
        elif kind is bytes:
            yield feature, np.frombuffer(value, "<f4").astype(float)
        elif _is_vector(value):
            yield feature, np.array(value)
            if len(value) <= LISTED_IDS and all(number % 1 == 0 for number in value):
                yield from ((feature, f"{number:.0f}") for number in dict.fromkeys(value))
        elif kind is list:
            yield from ((feature, each) for each in dict.fromkeys(value))
        elif value is not None:
            yield feature, str(value) if kind is int else value  # an id that is too long for a float
            if kind is str and feature and len(value.split(maxsplit=1)) > 1:
                yield from ((feature, word) for word in dict.fromkeys(_find_words(value.lower())))


def _is_vector(value: Any) -> bool:
    return type(value) is list and bool(value) and type(value[0]) is not str


def _mapped(row: Row, change: Callable[[Any], Any]) -> Row:
    return {name: _mapped(value, change) if type(value) is dict else change(value) for name, value in row.items()}


def _compact(value: Any) -> Any:
    return np.array(value, "<f4").tobytes() if _is_vector(value) else value


def _expanded(value: Any) -> Any:
    return single_floats(value) if type(value) is bytes else value


def single_floats(packed: bytes) -> list[float]:
    """Return 32-bit floats as the shortest decimals that stand for them."""
    return list(map(float, np.frombuffer(packed, "<f4").astype(str)))


class RowCache[Value](dict[bytes, Value]):
    """What a function makes of packed rows. The same ones are scored many times, then logged, then rewarded."""

    def __init__(self, read: Callable[[bytes], Value], max_bytes: int) -> None:
        self._read, self._max_bytes, self._bytes = read, max_bytes, 0

    def __missing__(self, packed: bytes) -> Value:
        self._bytes += len(packed) + 100
        if self._bytes > self._max_bytes:
            self.clear()
            self._bytes = len(packed)
        value = self[packed] = self._read(packed)
        return value
