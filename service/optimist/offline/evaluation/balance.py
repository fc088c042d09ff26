"""Checks a log's probabilities against its features.

If the probabilities are true, then in any group of rows that their features pick out, the inverse probabilities of one
arm's rows add up on average to the group's size, or less. A sum far above it shows that the features decided the arm.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from optimist.arrays import Floats

SAMPLE_ROWS, SAMPLE_VALUES = 20_000, 2_000_000
MIN_GROUP = 20
MAX_DISTINCT_NUMBERS = 32  # a number with more values is grouped by its quartiles
FALSE_ALARMS = 0.001


class RowSample:
    """A uniform sample of a log's rows, of bounded size."""

    def __init__(self) -> None:
        self._rows: list[tuple[str, float, Any]] = []  # each one's arm, probability and context
        self._seen, self._rng, self._size = 0, np.random.default_rng(0), SAMPLE_ROWS

    def add(self, arms: list[str], probabilities: Floats, contexts: list[Any]) -> None:
        """Offer it rows."""
        if not self._seen:
            self._size = min(SAMPLE_ROWS, SAMPLE_VALUES // (len(contexts[0] or ()) or 1))
        numbers = self._seen + np.arange(len(arms))
        places, self._seen = (
            np.where(numbers < self._size, numbers, self._rng.integers(numbers + 1)),
            self._seen + len(arms),
        )
        for row in np.flatnonzero(places < self._size).tolist():
            place = places.item(row)
            self._rows[place : place + 1] = [(arms[row], probabilities.item(row), contexts[row] or {})]

    def contradiction(self) -> str | None:
        """Describe the group that most plainly contradicts the probabilities, if any does."""
        if not self._rows:
            return None
        names, arms = np.unique([arm for arm, _, _ in self._rows], return_inverse=True)
        weights = 1 / np.array([probability for _, probability, _ in self._rows])
        groups = [(label, np.array(rows)) for label, rows in self._groups() if len(rows) >= MIN_GROUP]
        largest = np.zeros(len(names))
        np.maximum.at(largest, arms, weights)
        worst, found = math.log(max(len(groups) * len(names), 1) / FALSE_ALARMS), None
        for label, rows in groups:
            ratios = np.bincount(arms[rows], weights[rows], len(names)).clip(len(rows)) / len(rows)
            surprise = len(rows) / largest * (ratios * np.log(ratios) - ratios + 1)  # Chernoff's bound, as −ln p
            if surprise.max() > worst:
                worst, arm = surprise.max(), int(surprise.argmax())
                found = (
                    f"Where {label}, {str(names[arm])!r} was shown {ratios[arm]:.1f} times as often as its logged "
                    "probability allows, so the probabilities are wrong. Log the chance that each row really had of "
                    "its arm, given its features."
                )
        return found

    def _groups(self) -> Iterator[tuple[str, list[int]]]:
        categories: dict[tuple[str, object], list[int]] = defaultdict(list)
        numbers: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for row, (_, _, features) in enumerate(self._rows):
            named = features if isinstance(features, dict) else {f"context[{n}]": x for n, x in enumerate(features)}
            for name, value in named.items():
                if isinstance(value, int | float) and not isinstance(value, bool):
                    numbers[name].append((row, value))
                else:
                    for item in set(map(repr, value if isinstance(value, list) else [value])):
                        categories[name, item].append(row)
        for (name, text), rows in categories.items():
            yield f"{name} is {text}", rows
        for name, pairs in numbers.items():
            places, values = (np.array(column) for column in zip(*pairs, strict=True))
            distinct = np.unique(values)
            lows = (
                distinct
                if len(distinct) <= MAX_DISTINCT_NUMBERS
                else np.unique(np.quantile(values, [0, 0.25, 0.5, 0.75]))
            )
            bins = lows.searchsorted(values, "right") - 1
            for place in np.unique(bins).tolist():
                low, high = values[bins == place].min(), values[bins == place].max()
                yield f"{name} is {low:g}" + f" to {high:g}" * bool(high > low), places[bins == place].tolist()
