"""Which columns named features have: learned from the log alone, so that every replica agrees.

A number gets a ramp between each two of its quantiles, which makes the model piecewise linear in it at any
scale, and a column for when it is missing. A string, a boolean or an item of a list gets a column of its own.
Columns are only ever added, and each remembers when: a decision from before then is 0 in it, for its reward too.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from optimist.stored import Stored

Row = dict[str, Any]
Category = tuple[str, str | bool]

RAMPS = 4
NUMBERS_TO_FIT = 32  # before a number that turns up late gets its ramps
MAX_CANDIDATES = 4_096


class Column(NamedTuple):
    """One dimension of a vector. The order of its fields is part of the stored format."""

    feature: str
    added_at: float
    category: str | bool | None = None  # None for a number's columns
    low: float = 0.0  # a ramp rises from 0 here…
    width: float = 0.0  # …to 1 over this much. It is 0 for the column that says that the number is missing.
    mean: float = 0.0  # is subtracted, so a missing number counts as an average one


class Vocabulary(Stored):
    """The columns of one side's named features, and the candidates for more."""

    STORED = {"columns": "_columns", "candidates": "_candidates", "numbers": "_numbers", "identifiers": "_identifiers"}

    def __init__(self, max_columns: int, min_count: int) -> None:
        self.max_columns, self._min_count = max_columns, min_count
        self._columns: list[tuple[Any, ...]] = []
        self._candidates: dict[Category, int] = {}  # how often each category without a column was seen
        self._numbers: dict[str, tuple[float, ...]] = {}  # the latest values of numbers that have none
        self._identifiers: list[str] = []  # features whose values hardly ever repeat

    @property
    def columns(self) -> list[Column]:
        """The columns, oldest first."""
        return list(map(Column._make, self._columns))

    def __len__(self) -> int:
        return len(self._columns)

    def could_learn(self, feature: str) -> bool:
        """Say whether one more category would get a column. No feature may take more than half of the room."""
        if len(self._columns) >= self.max_columns or feature in self._identifiers:
            return False
        return self._column_count(feature) < self.max_columns // 2

    def refit(self, rows: list[Row], declared: list[Row]) -> None:
        """Start over from a sample. The categories of the `declared` rows get columns however rare they are."""
        self._columns, self._candidates, self._numbers = [], {}, {}
        numbers: dict[str, list[float]] = defaultdict(list)
        for row in rows + declared:
            for feature, value in row.items():
                if type(value) is float:
                    numbers[feature].append(value)
        counts = Counter(category for row in rows for category in set(categories(row)))
        self._identifiers = _identifiers(counts)
        for category in (category for row in declared for category in categories(row)):
            counts[category] = max(counts[category], self.max_columns + self._min_count)

        ramps = max(1, min(RAMPS, self.max_columns // (2 if counts else 1) // max(len(numbers), 1)))
        for feature, values in sorted(numbers.items()):
            self._add_number(feature, values, ramps, 0.0, sometimes_missing=len(values) < len(rows + declared))
        for category, count in sorted(counts.items(), key=lambda item: (-item[1], str(item[0]))):
            self.count_category(category, 0.0, count)

    def count_category(self, category: Category, at: float, times: int = 1) -> None:
        """Take note of a category that has no column."""
        feature, value = category
        count = self._candidates.pop(category, 0) + times
        if count >= self._min_count and self.could_learn(feature) and count >= self._count_needed(feature):
            self._columns.append(Column(feature, at, value))
            return
        if len(self._candidates) >= MAX_CANDIDATES:
            self._candidates.clear()
        self._candidates[category] = count

    def collect_number(self, feature: str, value: float, at: float) -> None:
        """Take note of a number that has no ramps."""
        if len(self._numbers) >= self.max_columns:
            self._numbers.clear()
        values = (*self._numbers.pop(feature, ()), value)[-NUMBERS_TO_FIT:]
        if len(values) < NUMBERS_TO_FIT or not self._add_number(feature, list(values), RAMPS, at):
            self._numbers[feature] = values

    def _add_number(
        self, feature: str, values: list[float], ramps: int, at: float, sometimes_missing: bool = False
    ) -> bool:
        distinct = np.unique(values)
        knots = np.unique(np.quantile(values, np.linspace(0, 1, ramps + 1), method="nearest"))
        if len(knots) <= ramps:  # one value fills several quantiles, so spend the knots on the others
            knots = np.unique(np.quantile(distinct, np.linspace(0, 1, ramps + 1), method="nearest"))
        columns = [
            Column(
                feature, at, None, low, high - low, float(np.mean((np.clip(values, low, high) - low) / (high - low)))
            )
            for low, high in pairwise(knots.tolist())
        ]
        if columns and sometimes_missing:
            columns.append(Column(feature, at))
        if not columns or len(self._columns) + len(columns) > self.max_columns:
            return False
        self._columns += columns
        return True

    def _count_needed(self, feature: str) -> int:
        """Return how often a category must be seen to get a column: more, the more columns its feature has."""
        return self._min_count + self._column_count(feature) // 8 if self._min_count > 1 else self._min_count

    def _column_count(self, feature: str) -> int:
        return sum(column[0] == feature for column in self._columns)


def categories(row: Row) -> Iterator[Category]:
    """Yield the strings, booleans and list items of a row, each with its feature."""
    for feature, value in row.items():
        if type(value) is list:
            yield from ((feature, item) for item in value)
        elif value is not None and type(value) is not float:
            yield feature, value


def _identifiers(counts: Counter[Category]) -> list[str]:
    seen: Counter[str] = Counter()
    once: Counter[str] = Counter()
    for (feature, _), count in counts.items():
        seen[feature] += count
        once[feature] += count == 1
    return sorted(feature for feature in seen if seen[feature] >= 32 and once[feature] > seen[feature] / 2)
