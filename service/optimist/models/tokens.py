"""Features as tokens for the sparse model: a hashed key for each category, word, integer and range of a number.

A key depends on nothing but the feature and its value, so there is no vocabulary to fill up.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import msgpack
import numpy as np

from optimist.features.rows import ID, Item
from optimist.stats.fields import CONSTANT, FEATURES, FIRST_CATEGORY, FIRST_NUMBER, ITEM
from optimist.stored import Stored

CACHED_ITEMS = 2_048

_Token = tuple[str, str, Any]  # its feature, its kind and its value
_pack = msgpack.Packer().pack
_CONSTANT_TOKEN = np.array([1, CONSTANT], "<u8").tobytes()


class Tokenizer(Stored):
    """Turns one side's items into tokens, each 16 bytes: its key, and the index of its feature.

    Features get indexes as they are logged. Once those run out, the rest share the first of their range.
    """

    STORED = {"categories": "_categories", "numbers": "_numbers", "left_out": "left_out"}

    def __init__(self, side: str, max_tokens: int) -> None:
        self._side, self.max_tokens = side, max_tokens
        self.left_out: dict[str, float] = {}  # when each feature last had tokens beyond that many
        self._categories: dict[tuple[str, str], int] = {}
        self._numbers: dict[tuple[str, str], int] = {}
        self._steps: dict[str, float] = {}
        self._of_item = lru_cache(CACHED_ITEMS, typed=True)(lambda *item: self._packed(list(self._tokens(*item))))

    def follow(self, steps: dict[str, float]) -> bool:
        """Take a step for each number that varies too little for its size. Returns whether any has changed."""
        has_changed, self._steps = steps != self._steps, steps
        if has_changed:
            self._of_item.cache_clear()
        return has_changed

    def names(self) -> list[str]:
        """Return the name of the feature at each index. Those of the constant and of ids are empty."""
        names = [""] * FEATURES
        names[FIRST_CATEGORY] = names[FIRST_NUMBER] = "(other)"
        for (feature, _), index in (self._categories | self._numbers).items():
            names[index] = feature
        return names

    def observe(self, rows: Iterable[list[Item]], at: float) -> bool:
        """Give indexes to the features of logged rows, and say whether any is new."""
        before = len(self._categories) + len(self._numbers)
        for items in rows:
            tokens, rest = self._within_limit(items)
            for feature, kind, _ in tokens:
                known, first, end = self._range_of(kind)
                if (feature, kind) not in known and first + 1 + len(known) < end:
                    known[feature, kind] = first + 1 + len(known)
            self.left_out |= {feature: at for feature, _, _ in rest[: max(FEATURES - len(self.left_out), 0)]}
            self.left_out |= {feature: at for feature, _, _ in rest if feature in self.left_out}
        if has_new := len(self._categories) + len(self._numbers) > before:
            self._of_item.cache_clear()
        return has_new

    def of_context(self, items: list[Item]) -> bytes:
        """Return a context's tokens. The first is the constant."""
        tokens = b"".join([self._of_item(*item) for item in items if type(item[1]) is not np.ndarray])
        return _CONSTANT_TOKEN + (
            tokens if len(tokens) <= 16 * self.max_tokens else self._packed(self._within_limit(items)[0])
        )

    def of_action(self, items: list[Item]) -> bytes:
        """Return an action's tokens. The first is the item: its id with all its categories. The constant follows."""
        categories = [item for item in items if type(item[1]) in (str, bool)]
        if len(categories) == 1:  # the id is then the item
            items = [item for item in items if item[0] != ID]
        return _key("item", sorted(map(_pack, categories))) + ITEM.to_bytes(8, "little") + self.of_context(items)

    def _within_limit(self, items: list[Item]) -> tuple[list[_Token], list[_Token]]:
        """Return the tokens that fit, and the rest. The features take turns, so a long text crowds out no other."""
        tokens = [token for feature, value in items for token in self._tokens(feature, value)]
        if len(tokens) > self.max_tokens:
            turns: dict[str, int] = {ID: -2}

            def turn(token: _Token) -> int:
                turns[token[0]] = turns.get(token[0], 0) + 1
                return turns[token[0]]

            tokens.sort(key=turn)
        return tokens[: self.max_tokens], tokens[self.max_tokens :]

    def _range_of(self, kind: str) -> tuple[dict[tuple[str, str], int], int, int]:
        return (self._numbers, FIRST_NUMBER, FEATURES) if kind else (self._categories, FIRST_CATEGORY, FIRST_NUMBER)

    def _packed(self, tokens: list[_Token]) -> bytes:
        parts: list[bytes] = []
        for token in tokens:
            known, first, _ = self._range_of(token[1])
            parts += _key(self._side, token), known.get(token[:2], first).to_bytes(8, "little")
        return b"".join(parts)

    def _tokens(self, feature: str, value: Any) -> Iterator[_Token]:
        """Yield an item's tokens. A number lies in ranges of three widths, of which an integer is itself the finest."""
        if type(value) is float:
            octaves = math.log2(abs(value)) if value else -2000
            yield feature, "coarse", (value < 0, math.floor(2 * octaves))
            step = self._steps.get(feature)
            yield feature, "medium", (step, value // step) if step else (value < 0, math.floor(8 * octaves))
            if value.is_integer():
                yield feature, "integer", value + 0.0  # −0.0 is 0
            else:
                yield feature, "fine", (value < 0, math.floor(32 * octaves))
        elif type(value) is int:
            yield feature, "integer", float(value)
        elif type(value) is not np.ndarray:  # vectors are left to the regression
            yield feature, "", value


def _key(side: str, content: object) -> bytes:
    """Return an odd 64-bit hash, so that the product of two is a good key too."""
    digest = blake2b(_pack((side, content)), digest_size=8).digest()
    return bytes([digest[0] | 1]) + digest[1:]
