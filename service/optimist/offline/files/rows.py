"""Reads decisions or totals from JSON Lines, CSV or Parquet, whatever their columns are called."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from optimist.errors import InputError
from optimist.offline.files.cells import Value
from optimist.offline.files.table import Table, column_key

Row = dict[str, Any]
Progress = Callable[[float], object]

ROWS_AT_ONCE = 20_000

# What people call each field, in order of preference. Any other column is a named feature.
COLUMNS = {
    "arm": ("arm", "variant", "action"),
    "reward": ("reward", "clicked", "converted"),
    "probability": ("probability", "propensity"),
    "decisions": ("decisions", "impressions", "visitors", "trials"),
    "rewards": ("rewards", "conversions", "clicks", "successes"),
    "reward_sum": ("reward_sum",),
    "revenue": ("revenue",),
    **{name: (name,) for name in ("context", "rewarded", "reason", "restricted", "open", "decision_id")},
    "time": ("time", "timestamp", "date"),
}
# Beside revenue, a conversion is a count of rewards, and is not taken for the reward itself.
_BESIDE_REVENUE = COLUMNS | {"reward": ("reward",), "rewards": (*COLUMNS["rewards"], "clicked", "converted")}
_UNUSED = {"time", "open"}

# A spreadsheet runs a cell that starts with one of these, so an export puts an apostrophe before it.
FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")


def _unescaped(arm: str) -> str:
    return arm[1:] if arm.startswith("'") and arm[1:].startswith(FORMULA) else arm


# How a CSV's fields are read, where they are not numbers.
_TEXTS: dict[str, Callable[[str], Value]] = {"arm": _unescaped, "context": str, "reason": str, "decision_id": str}


class _Layout:
    """Which of a file's columns is which field, and which are features."""

    def __init__(self, names: Sequence[str], where: str) -> None:
        known = {column_key(name): name for name in names}
        columns = _BESIDE_REVENUE if "revenue" in known else COLUMNS
        self.fields: dict[str, str] = {}  # by the column's name
        self._unused: list[str] = []
        for field, aliases in columns.items():
            found = [known[alias] for alias in aliases if alias in known]
            if field in _UNUSED:
                self._unused += found
            elif len(found) > 1 and field not in known:
                both = f"both {found[0]!r} and {found[1]!r}"
                raise InputError(f"{where}: {both} could be the {field}. Rename the right one to {field!r}.")
            elif found:
                self.fields[found[0]] = field
                self._unused += found[1:]
        others = [name for name in names if name not in self.fields and name not in self._unused]
        self.features: list[str] = []
        if "context" in known:
            self._unused += others
        else:
            self.features = others

    def row(self, raw: Row, where: str) -> tuple[str, Row]:
        row = {field: raw[name] for name, field in self.fields.items()}
        if self._unused:
            row["unused"] = self._unused
        if self.features:
            row["context"] = {name: raw[name] for name in self.features}
        elif isinstance(text := row.get("context"), str):
            try:
                row["context"] = orjson.loads(text) if text else None
            except ValueError:
                raise InputError(f"{where}: context is not JSON.") from None
        return where, row


def read_rows(path: Path, progress: Progress) -> Iterator[tuple[str, Row]]:
    """Yield each row's place in the file, and its fields. `progress` is told the share that has been read.

    Features are under `context`, and the names of any columns that are left over under `unused`.
    """
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    if suffix == ".parquet":
        return _from_parquet(path, progress)
    return _from_lines(path, progress) if suffix in (".jsonl", ".ndjson", ".json") else _from_csv(path, progress)


def json_lines(path: Path, progress: Progress) -> Iterator[tuple[str, Row]]:
    """Yield each line's place in the file, and its object."""
    size = path.stat().st_size
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            where, row = f"{path}, line {number}", None
            with suppress(ValueError):
                row = orjson.loads(line.removeprefix(codecs.BOM_UTF8))
            if not isinstance(row, dict):
                raise InputError(f"{where}: it is not one JSON object.")
            yield where, row
            if number % 1000 == 0:
                progress(file.tell() / size)


def _from_lines(path: Path, progress: Progress) -> Iterator[tuple[str, Row]]:
    names, layout = None, None
    for where, raw in json_lines(path, progress):
        if not layout or raw.keys() != names:
            names, layout = raw.keys(), _Layout(list(raw), where)
        yield layout.row(raw, where)


def _from_parquet(path: Path, progress: Progress) -> Iterator[tuple[str, Row]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            layout, number = _Layout(file.schema_arrow.names, str(path)), 0
            for batch in file.iter_batches(ROWS_AT_ONCE, columns=[*layout.fields, *layout.features]):
                for raw in batch.to_pylist():
                    number += 1
                    yield layout.row(raw, f"{path}, row {number}")
                progress(number / file.metadata.num_rows)
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def _from_csv(path: Path, progress: Progress) -> Iterator[tuple[str, Row]]:
    with Table(path, COLUMNS["arm"]) as table:
        layout = _Layout([column.name for column in table.columns], f"{path}, line {table.line}")
        readers: dict[int, Callable[[str], Value]] = {}
        for place, column in enumerate(table.columns):
            if field := layout.fields.get(column.name):
                readers[place] = _TEXTS.get(field, column.number)
            elif column.name in layout.features:
                readers[place] = column.feature
        for count, cells in enumerate(table):
            yield layout.row(table.read(cells, readers), f"{path}, line {table.line}")
            if count % 1000 == 0:
                progress(table.progress)


def number_in(row: Row, field: str, where: str) -> float | None:
    """Return a row's field as a number, or None if it is empty."""
    value = row.get(field)
    if value is not None and not isinstance(value, int | float):
        raise InputError(f"{where}: {field} is {str(value)[:40]!r}, which is not a number.")
    return None if value is None else float(value)


class ArmNames:
    """Matches arms as a file spells them to the known ones: exactly, or else whatever the case."""

    def __init__(self, known: list[str]) -> None:
        self._known = set(known)
        self._folded = {name.strip().casefold(): name for name in known}

    def of(self, row: Row, where: str) -> str:
        """Return the arm that a row names."""
        if row.get("arm") in (None, ""):
            raise InputError(f"{where}: arm is empty.")
        name = str(row["arm"])
        return name if name in self._known else self._folded.setdefault(name.strip().casefold(), name)
