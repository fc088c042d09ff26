"""Which columns named features have: learned from the log alone, so that every replica agrees.

A number gets a ramp between each two of its quantiles, which makes the model piecewise linear in it at any scale, and
more ramps when its values leave that range. A category gets a column of its own, and a vector one for each number.
Each column remembers when it was added: a decision from before then is 0 in it, for its reward too.
When there is no room, the columns that have lately been used least give way.
"""

import math
from collections import Counter, defaultdict
from itertools import chain, compress, pairwise
from typing import Any, NamedTuple

import numpy as np

from optimist.arrays import Floats, Ints
from optimist.features.rows import Item
from optimist.stored import Stored

Category = tuple[str, str | bool]

RAMPS = 4
NUMBERS_TO_FIT = 32  # before a number that turns up late, or out of its range, gets ramps
SCALAR_COLUMNS = 255  # for numbers and categories
PROJECTED_COLUMNS = 256  # at most, for a vector that cannot have one for each number
MAX_CANDIDATES = 4_096
HALVING_ROWS = 2_048  # counts of use are halved after this many rows


class Column(NamedTuple):
    """One dimension of a vector. The order of its fields is part of the stored format."""

    feature: str
    added_at: float
    category: str | bool | None = None  # None for the columns of a number or a vector
    low: float = 0.0  # a ramp rises from 0 here…
    width: float = 0.0  # …to 1 over this much. It is 0 if the column says that the number is missing
    mean: float = 0.0  # is subtracted, so a missing number counts as an average one
    length: int = 0  # of a vector, whose numbers are divided by `width`
    place: int = 0  # among that vector's columns

    @property
    def name(self) -> str:
        """The feature with its value, such as `country=DE`."""
        feature = self.feature or "id"
        if self.category is not None:
            return f"{feature}={str(self.category).lower() if type(self.category) is bool else self.category}"
        if self.length:
            return f"{feature}[{self.place}]"
        return f"{feature}={self.low:.12g}..{self.low + self.width:.12g}" if self.width else f"{feature}=null"


class Vocabulary(Stored):
    """The columns of one side's named features, and the candidates for more."""

    STORED = {
        "columns": "_columns",
        "uses": "_uses",
        "candidates": "_candidates",
        "numbers": "_numbers",
        "off_scale": "_off_scale",
        "rows": "_rows",
        "left_out": "left_out",
    }

    def __init__(self, max_columns: int, min_count: int) -> None:
        self.max_columns, self._min_count = max_columns, min_count
        self.takes_categories = True
        # How many rows lately had a value that there is no room for: by its feature, and whether that is a vector.
        self.left_out: dict[tuple[str, bool], float] = {}
        self._columns: list[tuple[Any, ...]] = []
        self._uses: Floats = np.zeros(0)  # how many rows lately had each column
        self._candidates: dict[Category, float] = {}  # the same, for categories that have none
        self._numbers: dict[str, tuple[float, ...]] = {}  # the latest values that no ramp covers
        self._off_scale: dict[tuple[str, int], int] = {}  # the latest rows in a run, for each vector
        self._rows = 0

    @property
    def columns(self) -> list[Column]:
        """The columns, oldest first."""
        return [Column(*column) for column in self._columns]

    def has_room_for(self, feature: str) -> bool:
        """Say whether one more category fits. No feature may take more than half of the room."""
        scalars = [column.feature for column in self.columns if not column.length]
        room = min(self.max_columns - len(self._columns) + len(scalars), SCALAR_COLUMNS)
        return self.takes_categories and len(scalars) < room and scalars.count(feature) < room // 2

    def refit(self, rows: list[list[Item]], declared: list[list[Item]]) -> None:
        """Start over from a sample. The categories of the `declared` rows get columns however rare they are."""
        self._columns, self._uses, self._candidates, self._numbers, self.left_out = [], np.zeros(0), {}, {}, {}
        numbers, vectors, counts = _by_kind(list(chain(*rows, *declared)))
        counts.update(dict.fromkeys(_by_kind(list(chain(*declared)))[2], SCALAR_COLUMNS))
        for (feature, _), sample in sorted(vectors.items()):
            self._add_vector(feature, sample, 0.0)
        room = min(self.max_columns - len(self._columns), SCALAR_COLUMNS) // (2 if counts else 1)
        ramps = max(1, min(RAMPS, room // max(len(numbers), 1)))
        for feature, values in sorted(numbers.items()):
            columns = _ramps(feature, values, ramps, 0.0)
            is_sometimes_missing = bool(columns) and len(values) < len(rows + declared)
            self._add(columns + [Column(feature, 0.0)] * is_sometimes_missing, len(values))
        self._count_categories(counts, 0.0)

    def observe(self, rows: int, uses: Ints, uncovered: list[Item], at: float) -> bool:
        """Count rows: how many had each column, and the items that have none. Returns whether the columns changed."""
        before = self._columns.copy()
        self._uses = self._uses + uses
        numbers, vectors, counts = _by_kind(uncovered)
        for (feature, _), sample in vectors.items():
            self._add_vector(feature, sample, at)
        for feature, values in numbers.items():
            self._collect_numbers(feature, values, at)
        self._count_categories(counts, at)
        self._rows += rows
        if self._rows >= HALVING_ROWS:
            self._rows, self._uses = 0, self._uses / 2
            self._candidates = {category: count / 2 for category, count in self._candidates.items() if count > 1}
            self._numbers = {name: values[len(values) // 2 + 1 :] for name, values in self._numbers.items() if values}
            self.left_out = {feature: count / 2 for feature, count in self.left_out.items() if count > 1}
        return self._columns != before

    def check_scale(self, feature: str, length: int, norms: Floats) -> bool:
        """Drop a vector's columns once its norms are far from 2, so that it gets new ones. Returns whether it did."""
        run = self._off_scale.pop((feature, length), 0) + len(norms)
        if 0.4 < np.median(norms) < 10:
            return False
        if run < NUMBERS_TO_FIT:
            self._off_scale[feature, length] = run
            return False
        self._drop([place for place, c in enumerate(self.columns) if (c.feature, c.length) == (feature, length)])
        return True

    def _count_categories(self, counts: Counter[Category], at: float) -> None:
        if not self.takes_categories:
            return
        if len(self._candidates) >= MAX_CANDIDATES:
            self._candidates.clear()
        needed: dict[str, tuple[float, int | None]] = {}
        for category, times in sorted(counts.items(), key=lambda item: (-item[1], str(item[0]))):
            feature, count = category[0], self._candidates.pop(category, 0) + times
            if feature not in needed and count >= self._min_count:
                needed[feature] = self._count_needed(feature)
            least, replaced = needed.get(feature, (math.inf, None))
            if count >= least:
                self._drop([] if replaced is None else [replaced])
                self._add([Column(feature, at, category[1])], count)
                needed.clear()
                continue
            self._candidates[category] = count
            if replaced is not None:
                self._leave_out((feature, False), times)

    def _count_needed(self, feature: str) -> tuple[float, int | None]:
        """Return how often a category must be seen to get a column, and which column it would replace."""
        columns = self.columns
        own = [place for place, column in enumerate(columns) if column.feature == feature]
        least = self._min_count + len(own) // 8 * (self._min_count > 1)
        if self.has_room_for(feature):
            return least, None
        is_crowding = len(own) >= min(self.max_columns, SCALAR_COLUMNS) // 2
        rivals = [place for place in (own if is_crowding else range(len(columns))) if not columns[place].length]
        if not rivals:
            return math.inf, -1
        weakest = min(rivals, key=self._uses.item)
        return least + 1 + 2 * self._uses.item(weakest), weakest

    def _collect_numbers(self, feature: str, new: list[float], at: float) -> None:
        if len(self._numbers) >= 2 * SCALAR_COLUMNS:
            self._numbers.clear()
        values = (*self._numbers.pop(feature, ()), *new)[-max(NUMBERS_TO_FIT, len(new)) :]
        if len(values) >= NUMBERS_TO_FIT:
            own = [
                column for column in self.columns if column.feature == feature and column.width and not column.length
            ]
            for ramps in (RAMPS, 1) if own or min(values) < max(values) else ():
                columns = _outer_ramps(own, values, ramps, at) if own else _ramps(feature, values, ramps, at)
                if self._add(columns, len(values)):
                    return
                if ramps == 1:
                    self._leave_out((feature, False), len(new))
        self._numbers[feature] = values[-NUMBERS_TO_FIT:]

    def _add_vector(self, feature: str, vectors: list[Floats], at: float) -> None:
        length = len(vectors[0])
        room = (self.max_columns - sum(bool(column.length) for column in self.columns)) * 3 // 4
        size = length if length <= room else min(room, PROJECTED_COLUMNS)
        # Scaled to a length of about 2, a vector starts with as much of the prior as a few other features.
        width = max(float(np.linalg.norm(vectors) / len(vectors) ** 0.5) / 2, 1e-6)
        columns = [Column(feature, at, width=width, length=length, place=place) for place in range(size)]
        if np.any(vectors) and not self._add(columns, len(vectors)):
            self._leave_out((feature, True), len(vectors))

    def _add(self, columns: list[Column], uses: float) -> bool:
        """Add columns, if need be in place of categories and of what is no longer used. Returns whether they fit."""
        excess = min(len(self._columns) + len(columns) - self.max_columns, len(columns))
        if excess > 0:
            spare = [
                place
                for place, column in enumerate(self.columns)
                if column.category is not None or self._uses[place] < 1
            ]
            if len(spare) < excess:
                return False
            self._drop(sorted(spare, key=self._uses.item)[:excess])
        self._columns += columns
        self._uses = np.append(self._uses, [uses] * len(columns))
        return bool(columns)

    def _drop(self, places: list[int]) -> None:
        """Drop columns. A vector's all go together."""
        columns = self.columns
        vectors = {(columns[place].feature, columns[place].length) for place in places if columns[place].length}
        kept = np.array([(column.feature, column.length) not in vectors for column in columns], bool)
        kept[places] = False
        self._columns, self._uses = list(compress(self._columns, kept)), self._uses[kept]

    def _leave_out(self, feature: tuple[str, bool], rows: float) -> None:
        if feature in self.left_out or len(self.left_out) < SCALAR_COLUMNS:
            self.left_out[feature] = self.left_out.get(feature, 0) + rows


def steps_of(columns: list[Column]) -> dict[str, float]:
    """Return a step for each number that varies little beside its size, such as a latitude: about a third of a ramp.

    It is a power of two, so that it seldom changes when the ramps are fitted again.
    """
    ramps = defaultdict(list)
    for column in columns:
        if column.width and not column.length:
            ramps[column.feature].append((column.width, abs(column.low)))
    typical = {feature: np.median(own, axis=0).tolist() for feature, own in ramps.items()}
    return {name: 2.0 ** (math.frexp(width)[1] - 2) for name, (width, size) in typical.items() if width < size / 8}


def _by_kind(
    items: list[Item],
) -> tuple[dict[str, list[float]], dict[tuple[str, int], list[Floats]], Counter[Category]]:
    """Sort items into each number's values, each vector's values, and counts of categories."""
    numbers: dict[str, list[float]] = defaultdict(list)
    vectors: dict[tuple[str, int], list[Floats]] = defaultdict(list)
    counts: Counter[Category] = Counter()
    for feature, value in items:
        if type(value) is float:
            numbers[feature].append(value)
        elif type(value) is np.ndarray:
            vectors[feature, len(value)].append(value)
        else:
            counts[feature, value] += 1
    return numbers, vectors, counts


def _knots(values: Any, ramps: int) -> list[float]:
    shares = np.linspace(0, 1, ramps + 1)
    knots = np.unique(np.quantile(values, shares, method="nearest"))
    if len(knots) <= ramps:  # one value fills several quantiles, so spend the knots on the others
        knots = np.unique(np.quantile(np.unique(values), shares, method="nearest"))
    listed: list[float] = knots.tolist()
    return listed


def _ramps(feature: str, values: Any, ramps: int, at: float) -> list[Column]:
    return [
        Column(feature, at, None, low, high - low, float(np.mean((np.clip(values, low, high) - low) / (high - low))))
        for low, high in pairwise(_knots(values, ramps))
    ]


def _outer_ramps(own: list[Column], values: tuple[float, ...], ramps: int, at: float) -> list[Column]:
    """Return ramps for values that lie beyond a number's own. They are 0 throughout the range so far.

    They widen the range by at least half, so a number that keeps growing needs few.
    """
    low, high = min(column.low for column in own), max(column.low + column.width for column in own)
    columns = []
    for sign, edge in ((1, high), (-1, -low)):
        if beyond := [sign * value for value in values if sign * value > edge]:
            reach = edge + (high - low) / 2
            knots = [edge, *_knots([edge, *beyond], ramps)[1:]] if max(beyond) > reach else [edge, reach]
            for near, far in pairwise(knots):
                start = near if sign > 0 else -far
                columns.append(Column(own[0].feature, at, None, start, far - near, float(sign < 0)))
    return columns
