"""Features sent by name, as they are. `vocabulary.py` decides on the columns, and this fills them in."""

import math
from collections.abc import Mapping
from itertools import chain, repeat
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from optimist.arrays import Floats
from optimist.features.projection import projected
from optimist.features.rows import Item, RowCache, items_of, pack_row, unpack_row, unpack_rows
from optimist.features.vocabulary import Category, Column, Vocabulary
from optimist.stored import Stored

NOVELTY = "(new)"
CONTEXT_CACHE_BYTES, ACTION_CACHE_BYTES = 2**17, 2**21
MANY_ROWS = 48  # from this many, contexts are quicker to read a feature at a time
_ABSENT, _UNKNOWN = -1, -2


class _Sorted(NamedTuple):
    """One row's items, sorted by where they go."""

    numbers: list[float]  # one for each feature that has ramps, or NaN
    categories: list[int]  # their columns
    vectors: dict[tuple[str, int], Floats]  # by feature and length
    uncovered: list[Item]  # that have no column


_NOTHING_ELSE = _Sorted([], [], {}, [])


class NamedEncoder(Stored):
    """Packs and encodes objects of named features.

    The log holds only chosen actions, so a category that is never chosen would never be learned.
    An encoder of actions therefore starts with a column that marks an unknown category, if it `marks_novelty`.
    By the time that an action is logged its categories are known, so that column is never trained and stays uncertain.
    """

    STORED = {"vocabulary": "vocabulary"}

    pack, unpack = staticmethod(pack_row), staticmethod(unpack_row)

    def __init__(self, max_columns: int, *, of_actions: bool) -> None:
        self._first_columns = [Column(NOVELTY, 0.0, True)] * of_actions
        self.cache_bytes = ACTION_CACHE_BYTES if of_actions else CONTEXT_CACHE_BYTES
        self.vocabulary = Vocabulary(max_columns - of_actions, min_count=1 if of_actions else 3)
        self.marks_novelty = of_actions
        self._compile()

    def restore(self, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        self._compile()

    def refit(self, sample: list[bytes], declared: list[bytes]) -> None:
        """Choose the columns again. See `Vocabulary.refit`."""
        self.vocabulary.refit(list(map(items_of, sample)), list(map(items_of, declared)))
        self._compile()

    def observe(self, packed: list[bytes], at: float) -> None:
        """Learn from features that were logged, which may add columns and drop others."""
        rows, numbers, vectors = self._encoded(packed)
        uncovered = list(chain.from_iterable([row.uncovered for row in rows]))
        if not self.vocabulary.takes_categories:
            uncovered = [item for item in uncovered if type(item[1]) not in (str, bool)]
        if (is_outside := (numbers < self._least) | (numbers > self._most)).any():
            features = list(self._numbers)
            uncovered += zip([features[n] for n in is_outside.nonzero()[1]], numbers[is_outside].tolist(), strict=True)
        uses = (vectors[:, len(self._first_columns) :] != 0).sum(axis=0)
        has_changed = self.vocabulary.observe(len(packed), uses, uncovered, at)
        for key, places in self._vectors.items():
            if len(norms := np.trim_zeros(np.sort(np.linalg.norm(vectors[:, places], axis=1)))):
                has_changed |= self.vocabulary.check_scale(*key, norms)
        if has_changed:
            self._compile()

    def encode(self, packed: list[bytes], as_of: Floats | None = None) -> Floats:
        """Return vectors for scoring or, given the times of logged decisions, as the model learned them."""
        rows, _, vectors = self._encoded(packed)
        if as_of is not None:
            if as_of.min() < self._last_added_at:
                vectors = vectors * (self._added_at <= as_of[:, None])
        elif self.marks_novelty:
            vectors, unknown = vectors.copy(), [[f for f, v in row.uncovered if type(v) in (str, bool)] for row in rows]
            learnable = set(filter(self.vocabulary.has_room_for, set(chain(*unknown))))
            vectors[:, 0] = [not learnable.isdisjoint(features) for features in unknown]
        return vectors

    def whole(self, packed: list[bytes], column: Column) -> Floats:
        """Return the vector that a column is part of, at its full length."""
        return _whole(self._encoded(packed)[0], column)

    def uncovered(self, packed: list[bytes]) -> list[list[Item]]:
        """Return what the columns do not tell of each row: items that have none, and integers, which may be ids."""
        rows, numbers, _ = self._encoded(packed)
        uncovered = [row.uncovered for row in rows]
        for feature, source in self._integers:
            uncovered = [
                [*items, (feature, int(number))] if number.is_integer() else items
                for items, number in zip(uncovered, numbers[:, source].tolist(), strict=True)
            ]
        return uncovered

    def _compile(self) -> None:
        self._last: tuple[list[bytes], list[_Sorted], Floats, Floats] | None = None
        self._sorted = RowCache(self._sort, self.cache_bytes)
        self.columns = self._first_columns + self.vocabulary.columns
        self.size, self.column_features = len(self.columns), [column.feature or "id" for column in self.columns]
        self._added_at = np.array([column.added_at for column in self.columns])
        self._last_added_at = self._added_at.max(initial=0.0)
        self._categories: dict[Category, int] = {}
        self._vectors: dict[tuple[str, int], list[int]] = {}
        numeric = {}
        for place, column in list(enumerate(self.columns))[len(self._first_columns) :]:
            if column.category is not None:
                self._categories[column.feature, column.category] = place
            elif column.length:
                self._vectors.setdefault((column.feature, column.length), []).append(place)
            else:
                numeric[place] = column
        self._single_categories: dict[str, dict[object, int]] = {}  # those that are no text of several words
        for (feature, category), place in self._categories.items():
            if len(str(category).split()) <= 1:
                self._single_categories.setdefault(feature, {None: _ABSENT})[category] = place
        self.vector_columns = [self.columns[places[0]] for places in self._vectors.values()]  # the first of each
        self._compile_numbers(numeric)

    def _compile_numbers(self, numeric: dict[int, Column]) -> None:
        oldest = {column.feature: column for column in reversed(numeric.values())}
        self._numbers = {feature: n for n, feature in enumerate(oldest)}
        self._integers = [(f, n) for f, n in self._numbers.items() if oldest[f].low % 1 == oldest[f].width % 1 == 0]
        self._places = np.array(list(numeric), np.intp)
        self._sources = np.array([self._numbers[column.feature] for column in numeric.values()], np.intp)
        self._lows, widths, self._means = np.array([c[3:6] for c in numeric.values()]).reshape(-1, 3).T
        self._highs, self._widths, self._if_missing = self._lows + widths, np.where(widths, widths, 1), widths == 0
        self._least, self._most = np.full(len(oldest), np.inf), np.full(len(oldest), -np.inf)
        np.minimum.at(self._least, self._sources[widths > 0], self._lows[widths > 0])
        np.maximum.at(self._most, self._sources[widths > 0], self._highs[widths > 0])

    def _encoded(self, packed: list[bytes]) -> tuple[list[_Sorted], Floats, Floats]:
        """Return the sorted rows, their numbers and their vectors. The last batch is kept, to be asked for again."""
        if not self._last or self._last[0] != packed:
            numbers, vectors = np.empty((len(packed), len(self._numbers))), np.zeros((len(packed), self.size))
            rows = self._fill_in(packed, numbers, vectors)
            values = numbers[:, self._sources]
            ramps = (np.minimum(np.maximum(values, self._lows), self._highs) - self._lows) / self._widths - self._means
            vectors[:, self._places] = np.where(np.isnan(values), self._if_missing, ramps)
            for column, places in zip(self.vector_columns, self._vectors.values(), strict=True):
                vectors[:, places] = projected(_whole(rows, column), len(places))
            self._last = packed, rows, numbers, vectors
        return self._last[1:]

    def _fill_in(self, packed: list[bytes], numbers: Floats, vectors: Floats) -> list[_Sorted]:
        """Fill in each row's numbers and categories, and return what else it has."""
        rows = [_NOTHING_ELSE] * len(packed)
        by_feature = len(packed) >= MANY_ROWS and not self._first_columns and not self._vectors
        rest = self._fill_in_by_feature(packed, numbers, vectors) if by_feature else range(len(packed))
        for place in rest:
            rows[place] = self._sorted[packed[place]]
        if rest:
            numbers[rest if by_feature else slice(None)] = [rows[place].numbers for place in rest]
            vectors.reshape(-1)[[place * self.size + column for place in rest for column in rows[place].categories]] = 1
        return rows

    def _fill_in_by_feature(self, packed: list[bytes], numbers: Floats, vectors: Floats) -> list[int]:
        """Fill in many rows a feature at a time, and list those that have more than known numbers and categories."""
        rows, is_done = unpack_rows(packed), np.ones(len(packed), bool)
        numbers[:] = math.nan
        for feature in set().union(*rows):
            values = list(map(dict.get, rows, repeat(feature)))
            kinds = set(map(type, values)) - {NoneType}
            if kinds <= {float} and feature in self._numbers:
                numbers[:, self._numbers[feature]] = values
            elif kinds <= {str, bool} and (known := self._single_categories.get(feature)):
                columns = np.array(list(map(known.get, values, repeat(_UNKNOWN))))
                is_done &= columns != _UNKNOWN
                places = (columns >= 0).nonzero()[0]
                vectors[places, columns[places]] = 1
            else:
                is_done &= [value is None for value in values]
        rest: list[int] = (~is_done).nonzero()[0].tolist()
        return rest

    def _sort(self, packed: bytes) -> _Sorted:
        known_numbers, known_categories = self._numbers, self._categories
        numbers, categories, vectors, uncovered = [math.nan] * len(known_numbers), [], {}, []
        for item in items_of(packed):
            feature, value = item
            if type(value) is float:
                if (source := known_numbers.get(feature)) is not None:
                    numbers[source] = value
                    continue
            elif type(value) is np.ndarray:
                if (feature, len(value)) in self._vectors:
                    vectors[feature, len(value)] = value
                    continue
            elif (column := known_categories.get(item)) is not None:
                categories.append(column)
                continue
            uncovered.append(item)
        return _Sorted(numbers, categories, vectors, uncovered)


def _whole(rows: list[_Sorted], column: Column) -> Floats:
    key, absent = (column.feature, column.length), np.zeros(column.length)
    return np.array([row.vectors.get(key, absent) for row in rows]).reshape(len(rows), column.length) / column.width
