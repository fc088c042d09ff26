"""Decision logs in files: JSON Lines as the API streams them, CSV, or Parquet."""

import csv
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from optimist.analysis.table import Table
from optimist.errors import InputError

Row = dict[str, Any]
Progress = Callable[[float], object]

FIELDS = ("decision_id", "time", "context", "arm", "probability", "reward", "rewarded", "open", "reason", "restricted")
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
_NUMBERS = {"reward", "probability", "decisions", "rewards", "reward_sum", "revenue", "rewarded", "restricted"}
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")


def read_rows(path: Path, progress: Progress) -> Iterator[tuple[str, Row]]:
    """Each row with the fields that it has, and where it is. `progress` is told the share that has been read."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    if suffix == ".parquet":
        return _from_parquet(path, progress)
    return _from_lines(path, progress) if suffix in (".jsonl", ".ndjson", ".json") else _from_csv(path, progress)


def write_rows(lines: Path, path: Path, progress: Progress) -> None:
    """Turn JSON Lines into CSV or Parquet, where the context is JSON text."""
    rows = (_flat(row) for _, row in _from_lines(lines, progress))
    if path.suffix.lower() == ".parquet":
        _to_parquet(rows, path)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(FIELDS)
        for row in rows:
            if row["arm"].startswith(_FORMULA):  # or a spreadsheet would run it
                row["arm"] = "'" + row["arm"]
            writer.writerow([row[field] for field in FIELDS])


def holds_other_data(path: Path) -> bool:
    """Whether a file exists that is not an earlier export."""
    if not path.is_file() or path.suffix.lower() == ".parquet":
        return False
    with path.open("rb") as file:
        start = file.read(32)
    return bool(start) and not start.lstrip(b'{"').startswith(b"decision_id")


def _flat(row: Row) -> Row:
    return row | {"context": None if row["context"] is None else orjson.dumps(row["context"]).decode()}


def _to_parquet(rows: Iterator[Row], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    kinds = dict.fromkeys(("probability", "reward"), pa.float64()) | dict.fromkeys(
        ("rewarded", "open", "restricted"), pa.bool_()
    )
    as_read = pa.schema([(field, kinds.get(field, pa.string())) for field in FIELDS])
    stored = as_read.set(FIELDS.index("time"), pa.field("time", pa.timestamp("us", "UTC")))
    with pq.ParquetWriter(path, stored) as writer:
        while batch := list(islice(rows, ROWS_AT_ONCE)):
            writer.write_table(pa.Table.from_pylist(batch, as_read).cast(stored))


def _from_parquet(path: Path, progress: Progress) -> Iterator[tuple[str, Row]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            columns, number = [name for name in file.schema_arrow.names if name != "time"], 0
            for batch in file.iter_batches(ROWS_AT_ONCE, columns=columns):
                for row in batch.to_pylist():
                    number += 1
                    yield f"{path}, row {number}", _with_context(row, f"{path}, row {number}")
                progress(number / file.metadata.num_rows)
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def _from_lines(path: Path, progress: Progress) -> Iterator[tuple[str, Row]]:
    size = path.stat().st_size
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                row = dict(orjson.loads(line.removeprefix(b"\xef\xbb\xbf")))
            except (ValueError, TypeError):
                raise InputError(f"{path}, line {number}: it is not one JSON object.") from None
            yield f"{path}, line {number}", row
            if number % 1000 == 0:
                progress(file.tell() / size)


def _from_csv(path: Path, progress: Progress) -> Iterator[tuple[str, Row]]:
    with Table(path, COLUMNS["arm"]) as table:
        places = _places(table)
        features = {name: place for place, name in enumerate(table.columns) if place not in places.values()}
        numbers = {field: place for field, place in places.items() if field in _NUMBERS}
        texts = {field: place for field, place in places.items() if field in ("arm", "context", "reason")}
        for count, cells in enumerate(table):
            where = f"{path}, line {table.line}"
            row: Row = {field: table.number(cells, place) for field, place in numbers.items()}
            row |= {field: cells[place] for field, place in texts.items()}
            if row["arm"][:1] == "'" and row["arm"][1:].startswith(_FORMULA):
                row["arm"] = row["arm"][1:]
            if features and "context" not in places:
                row["context"] = {name: table.value(cells, place) for name, place in features.items()}
            yield where, _with_context(row, where)
            if count % 1000 == 0:
                progress(table.progress)


def _places(table: Table) -> dict[str, int]:
    places = {}
    for field, names in COLUMNS.items():
        found = [place for name in names if (place := table.find(name)) is not None]
        if len(found) > 1 and field != "time" and table.find(field) is None:
            first, second = (table.columns[place] for place in found[:2])
            raise table.error(f"both {first!r} and {second!r} could be the {field}. Rename the right one to {field!r}.")
        if found:
            places[field] = found[0]
    return places


def _with_context(row: Row, where: str) -> Row:
    if isinstance(text := row.get("context"), str):
        try:
            row["context"] = orjson.loads(text) if text else None
        except ValueError:
            raise InputError(f"{where}: context is not JSON.") from None
    return row


def number_in(row: Row, field: str, where: str) -> float | None:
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
        if row.get("arm") in (None, ""):
            raise InputError(f"{where}: arm is empty.")
        name = str(row["arm"])
        return name if name in self._known else self._folded.setdefault(name.strip().casefold(), name)
