"""Reads the public data that the learning benchmarks take as arguments."""

import csv
import gzip
from collections import defaultdict
from pathlib import Path

import numpy as np


def headline_tests(path: Path) -> list[list[float]]:
    """The click rate of each arm of each test, from a CSV with `test`, `impressions` and `clicks`."""
    tests = defaultdict(list)
    for row in _rows(path):
        tests[row["test"]].append(int(row["clicks"]) / int(row["impressions"]))
    return list(tests.values())


def labelled_rows(path: Path) -> tuple[list[dict[str, float | str]], list[str]]:
    """The features and the `label` of each row."""
    rows = _rows(path)
    labels = [row.pop("label") for row in rows]
    return [{name: _number_or_text(value) for name, value in row.items()} for row in rows], labels


def as_lists(rows: list[dict[str, float | str]], *, scaled: bool) -> list[list[float]]:
    """For learners that need numbers: one-hot text and, if `scaled`, standardised numbers and a constant."""
    columns = [np.ones((len(rows), 1))] if scaled else []
    for name in rows[0]:
        values = np.array([row[name] for row in rows])[:, None]
        if values.dtype.kind != "f":
            columns.append(values == np.unique(values))
        else:
            columns.append((values - values.mean()) / (values.std() or 1) if scaled else values)
    return np.hstack(columns).astype(float).tolist()


def _rows(path: Path) -> list[dict[str, str]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _number_or_text(value: str) -> float | str:
    try:
        return float(value)
    except ValueError:
        return value
