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
    """The log holds only chosen actions, so a category that is never chosen would never be learned.

    An encoder of actions therefore starts with a column that marks an unknown category when actions are scored.
    By the time that one is logged its categories are known, so that column is never trained and stays uncertain.
    """

    STORED = ("vocabulary",)

    def __init__(self, room: int, field: str, *, of_actions: bool) -> None:
        self._field, self._lead = field, int(of_actions)
        self.vocabulary = Vocabulary(room - self._lead, sightings=1 if of_actions else 3)
        self._compile()

    def restore(self, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        self._compile()

    def pack(self, features: Any, action_id: str | None = None) -> bytes:
        row = features or {}
        packed: bytes = _PACKER.pack(row if action_id is None else {**row, ID: action_id})
        if len(packed) > limits.NAMED_BYTES:
            raise InvalidRequestError(f"{self._field}: named features may take {limits.NAMED_BYTES:,} bytes in all.")
        return packed

    def unpack(self, packed: bytes) -> Row:
        row: Row = msgpack.unpackb(packed)
        row.pop(ID, None)
        return row

    def refit(self, sample: list[bytes], certain: list[bytes]) -> None:
        self.vocabulary.refit(list(map(msgpack.unpackb, sample)), list(map(msgpack.unpackb, certain)))
        self._compile()

    def observe(self, packed: list[bytes], at: float) -> None:
        """Learn from features that were logged. Whatever earns a column gets it at the end."""
        for row in self._encoded(packed)[1]:
            for feature, value in row:
                if len(self.vocabulary) + self._lead != self.size:
                    self._compile()
                if type(value) is float:
                    if feature not in self._numbers:
                        self.vocabulary.measure(feature, value, at)
                elif (feature, value) not in self._categories:
                    self.vocabulary.sight((feature, value), at)
        if len(self.vocabulary) + self._lead != self.size:
            self._compile()

    def encode(self, packed: list[bytes], as_of: Floats | None = None) -> Floats:
        """Rows for scoring or, given the times when they were decided on, as the model was taught them."""
        vectors, unknown = self._encoded(packed)
        if as_of is not None:
            if as_of.min() < self._youngest:
                vectors = vectors * (self._born <= as_of[:, None])
        elif self._lead:
            vectors = vectors.copy()
            learnable = {f for f in {f for row in unknown for f, _ in row} if self.vocabulary.could_learn(f)}
            vectors[:, 0] = [any(f in learnable and type(v) is not float for f, v in row) for row in unknown]
        return vectors

    def _compile(self) -> None:
        self._last: tuple[list[bytes], Floats, list[list[tuple[str, Any]]]] | None = None
        columns = dict(enumerate(self.vocabulary.columns, self._lead))
        self.size = self._lead + len(columns)
        self.owners = [NOVELTY] * self._lead + [column.feature or "id" for column in columns.values()]
        self._born = np.array([0.0] * self._lead + [column.born for column in columns.values()])
        self._youngest = self._born.max(initial=0.0)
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
        """The vectors, and each row's unknowns. A batch is scored, learned from and folded, so the last is kept."""
        if not self._last or self._last[0] != packed:
            numbers, ones, unknown = self._read(packed)
            values = np.array(numbers).reshape(len(packed), -1)[:, self._sources]
            ramps = (np.minimum(np.maximum(values, self._lows), self._highs) - self._lows) / self._widths - self._means
            vectors = np.zeros((len(packed), self.size))
            vectors[:, self._places] = np.where(np.isnan(values), self._if_missing, ramps)
            vectors.reshape(-1)[ones] = 1
            self._last = packed, vectors, unknown
        return self._last[1:]

    def _read(self, packed: list[bytes]) -> tuple[list[float], list[int], list[list[tuple[str, Any]]]]:
        """The known numbers, row after row; the flat places of known categories; and each row's unknowns."""
        width, known_numbers, known_categories = len(self._numbers), self._numbers, self._categories
        numbers, ones, unknown = [math.nan] * (width * len(packed)), [], []
        for place, row in enumerate(map(msgpack.unpackb, packed)):
            strangers: list[tuple[str, Any]] = []
            for item in row.items():
                feature, value = item
                kind = type(value)
                if kind is float:
                    if (source := known_numbers.get(feature)) is None:
                        strangers.append(item)
                    else:
                        numbers[place * width + source] = value
                elif value is not None:
                    for category in [(feature, each) for each in dict.fromkeys(value)] if kind is list else (item,):
                        if (column := known_categories.get(category)) is None:
                            strangers.append(category)
                        else:
                            ones.append(place * self.size + column)
            unknown.append(strangers)
        return numbers, ones, unknown
