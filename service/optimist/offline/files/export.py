"""Turns the log's JSON Lines into CSV or Parquet, where the context is JSON text."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import orjson

from optimist.offline.files.rows import FORMULA, ROWS_AT_ONCE, Progress, Row, json_lines

FIELDS = ("decision_id", "time", "context", "arm", "probability", "reward", "rewarded", "open", "reason", "restricted")


def write_rows(lines: Path, path: Path, progress: Progress) -> None:
    """Write a file of the log's JSON Lines as CSV or Parquet, as the path's suffix says."""
    rows = (_flat(row) for _, row in json_lines(lines, progress))
    if path.suffix.lower() == ".parquet":
        _to_parquet(rows, path)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(FIELDS)
        for row in rows:
            if row["arm"].startswith(FORMULA):  # or a spreadsheet would run it
                row["arm"] = "'" + row["arm"]
            writer.writerow([row[field] for field in FIELDS])


def holds_other_data(path: Path) -> bool:
    """Say whether a file exists that is not an earlier export."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with suppress(ValueError, TypeError, OSError):
        return tuple(_fields_in(path)) != FIELDS
    return True


def _fields_in(path: Path) -> list[str]:
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet as pq

        return list(pq.read_schema(path).names)
    with path.open(encoding="utf-8") as file:
        first = file.readline(2**20)
    return list(orjson.loads(first)) if path.suffix.lower() == ".jsonl" else first.rstrip().split(",")


def _flat(row: Row) -> Row:
    return row | {"context": None if row["context"] is None else orjson.dumps(row["context"]).decode()}


def _to_parquet(rows: Iterator[Row], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    kinds = dict.fromkeys(("probability", "reward"), pa.float64())
    kinds |= dict.fromkeys(("rewarded", "open", "restricted"), pa.bool_())
    as_read = pa.schema([(field, kinds.get(field, pa.string())) for field in FIELDS])
    stored = as_read.set(FIELDS.index("time"), pa.field("time", pa.timestamp("us", "UTC")))
    with pq.ParquetWriter(path, stored) as writer:
        while batch := list(islice(rows, ROWS_AT_ONCE)):
            writer.write_table(pa.Table.from_pylist(batch, as_read).cast(stored))
