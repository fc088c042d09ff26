"""Features sent by name, as they are. `vocabulary.py` decides on the columns, and this fills them in."""

import math
from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from optimist import limits
from optimist.arrays import Floats
from optimist.errors import InvalidRequestError
from optimist.features.vocabulary import Category, Row, Vocabulary
from optimist.stored import Stored

ID = ""  # an action's id is one more feature, under a name that no caller can use
NOVELTY = "(new)"

_PACKER = msgpack.Packer()


class NamedEncoder(Stored):
    """Packs and encodes objects of named features.

    The log holds only chosen actions, so a category that is never chosen would never be learned.

    An encoder of actions therefore starts with a column that marks an unknown category when actions are scored.
    By the time that one is logged its categories are known, so that column is never trained and stays uncertain.
    """

    STORED = {"vocabulary": "vocabulary"}

    def __init__(self, max_columns: int, field: str, *, of_actions: bool) -> None:
        self._field, self._novelty_columns = field, int(of_actions)
        self.vocabulary = Vocabulary(max_columns - self._novelty_columns, min_count=1 if of_actions else 3)
        self._compile()

    def restore(self, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        self._compile()

    def pack(self, features: Any, action_id: str | None = None) -> bytes:
        """Return the bytes that the log keeps of the features, and of an action's id."""
        row = features or {}
        packed: bytes = _PACKER.pack(row if action_id is None else {**row, ID: action_id})
        if len(packed) > limits.NAMED_BYTES:
            raise InvalidRequestError(f"{self._field}: named features may take {limits.NAMED_BYTES:,} bytes in all.")
        return packed

    def unpack(self, packed: bytes) -> Row:
        """Return the features that `pack` was given."""
        row: Row = msgpack.unpackb(packed)
        row.pop(ID, None)
        return row

    def refit(self, sample: list[bytes], declared: list[bytes]) -> None:
        """Choose the columns again. See `Vocabulary.refit`."""
        self.vocabulary.refit(list(map(msgpack.unpackb, sample)), list(map(msgpack.unpackb, declared)))
        self._compile()

    def observe(self, packed: list[bytes], at: float) -> None:
        """Learn from features that were logged. Whatever earns a column gets it at the end."""
        for row in self._encoded(packed)[1]:
            for feature, value in row:
                if len(self.vocabulary) + self._novelty_columns != self.size:
                    self._compile()
                if type(value) is float:
                    if feature not in self._numbers:
                        self.vocabulary.collect_number(feature, value, at)
                elif (feature, value) not in self._categories:
                    self.vocabulary.count_category((feature, value), at)
        if len(self.vocabulary) + self._novelty_columns != self.size:
            self._compile()

    def encode(self, packed: list[bytes], as_of: Floats | None = None) -> Floats:
        """Return vectors for scoring or, given the times of logged decisions, as the model learned them."""
        vectors, unknown = self._encoded(packed)
        if as_of is not None:
            if as_of.min() < self._last_added_at:
                vectors = vectors * (self._added_at <= as_of[:, None])
        elif self._novelty_columns:
            vectors = vectors.copy()
            learnable = {f for f in {f for row in unknown for f, _ in row} if self.vocabulary.could_learn(f)}
            vectors[:, 0] = [any(f in learnable and type(v) is not float for f, v in row) for row in unknown]
        return vectors

    def _compile(self) -> None:
        self._last: tuple[list[bytes], Floats, list[list[tuple[str, Any]]]] | None = None
        columns = dict(enumerate(self.vocabulary.columns, self._novelty_columns))
        self.size = self._novelty_columns + len(columns)
        self.column_features = [NOVELTY] * self._novelty_columns + [
            column.feature or "id" for column in columns.values()
        ]
        self._added_at = np.array([0.0] * self._novelty_columns + [column.added_at for column in columns.values()])
        self._last_added_at = self._added_at.max(initial=0.0)
        self._categories: dict[Category, int] = {
            (column.feature, column.category): place for place, column in columns.items() if column.category is not None
        }
        numeric = {place: column for place, column in columns.items() if column.category is None}
        self._numbers = {feature: n for n, feature in enumerate(dict.fromkeys(c.feature for c in numeric.values()))}
        self._places = np.array(list(numeric), np.intp)
        self._sources = np.array([self._numbers[column.feature] for column in numeric.values()], np.intp)
        self._lows, widths, self._means = (
            np.array([(c.low, c.width, c.mean) for c in numeric.values()]).reshape(-1, 3).T
        )
        self._highs, self._widths, self._if_missing = self._lows + widths, np.where(widths, widths, 1), widths == 0

    def _encoded(self, packed: list[bytes]) -> tuple[Floats, list[list[tuple[str, Any]]]]:
        """Return the vectors, and each row's unknowns.

        A batch is scored, learned from and folded, so the last is kept.
        """
        if not self._last or self._last[0] != packed:
            numbers, ones, unknown = self._read(packed)
            values = np.array(numbers).reshape(len(packed), len(self._numbers))[:, self._sources]
            ramps = (np.minimum(np.maximum(values, self._lows), self._highs) - self._lows) / self._widths - self._means
            vectors = np.zeros((len(packed), self.size))
            vectors[:, self._places] = np.where(np.isnan(values), self._if_missing, ramps)
            vectors.reshape(-1)[ones] = 1
            self._last = packed, vectors, unknown
        return self._last[1:]

    def _read(self, packed: list[bytes]) -> tuple[list[float], list[int], list[list[tuple[str, Any]]]]:
        """Return the known numbers, row after row; the flat places of known categories; and each row's unknowns."""
        width, known_numbers, known_categories = len(self._numbers), self._numbers, self._categories
        numbers, ones, unknown = [math.nan] * (width * len(packed)), [], []
        for place, row in enumerate(map(msgpack.unpackb, packed)):
            unseen: list[tuple[str, Any]] = []
            for item in row.items():
                feature, value = item
                kind = type(value)
                if kind is float:
                    if (source := known_numbers.get(feature)) is None:
                        unseen.append(item)
                    else:
                        numbers[place * width + source] = value
                elif value is not None:
                    for category in [(feature, each) for each in dict.fromkeys(value)] if kind is list else (item,):
                        if (column := known_categories.get(category)) is None:
                            unseen.append(category)
                        else:
                            ones.append(place * self.size + column)
            unknown.append(unseen)
        return numbers, ones, unknown
