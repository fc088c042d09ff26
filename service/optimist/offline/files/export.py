"""Turns the log's JSON Lines into CSV or Parquet, where nested fields are JSON text."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import orjson

from optimist.schema.log import LoggedDecision

# A spreadsheet runs a cell that starts with one of these, so an export puts an apostrophe before it.
FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")
_SPECIAL = frozenset(',"\r\n')
_NESTED = ("context", "features", "actions", "metrics")
ROW_GROUP_BYTES = 2**24
_NULL = msgspec.Raw(b"null")


class Entry(LoggedDecision[msgspec.Raw]):
    """One line of the log, as it is read."""

    position: int | None = None
    page: str | None = None
    segment: str | None = None
    unit: str | None = None
    features: msgspec.Raw = _NULL
    actions: msgspec.Raw = _NULL
    metrics: msgspec.Raw = _NULL


FIELDS = Entry.__struct_fields__
ALWAYS_PRESENT = LoggedDecision.__struct_fields__

entries_in = msgspec.json.Decoder(Entry).decode_lines


def write_entries(blocks: Iterable[list[Entry]], path: Path, suffix: str) -> None:
    """Write entries as CSV or Parquet, as the suffix says."""
    tables = map(_columns, filter(None, blocks))
    if suffix == ".parquet":
        _to_parquet(tables, path)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(FIELDS) + "\r\n")
        for columns in tables:
            rows = zip(*map(_cells, columns, columns.values(), strict=True), strict=True)
            file.write("\r\n".join(map(",".join, rows)) + "\r\n")


def _cells(field: str, values: list[Any]) -> list[str]:
    """Spell a column for CSV. `csv.writer` would look at every character, which takes most of an export's time."""
    if field in ("decision_id", "time"):
        return values
    if field in _NESTED:
        return ["" if json is None else _quoted(json) for json in values]
    spelt = {value: _cell(value) for value in set(values)}
    return list(map(spelt.__getitem__, values))


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else repr(value)
    text = f"'{value}" if value.startswith(FORMULA) else value
    return text if _SPECIAL.isdisjoint(text) else _quoted(text)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def holds_other_data(path: Path) -> bool:
    """Say whether a file exists that is not an earlier export."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with suppress(ValueError, TypeError, OSError):
        fields = _fields_in(path)
        return tuple(fields[: len(ALWAYS_PRESENT)]) != ALWAYS_PRESENT or not set(fields) <= set(FIELDS)
    return True


def _fields_in(path: Path) -> list[str]:
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet as pq

        return list(pq.read_schema(path).names)
    with path.open(encoding="utf-8") as file:
        first = file.readline(2**23)
    return list(orjson.loads(first)) if path.suffix.lower() == ".jsonl" else first.rstrip().split(",")


def _columns(entries: list[Entry]) -> dict[str, list[Any]]:
    columns = dict(zip(FIELDS, map(list, zip(*map(msgspec.structs.astuple, entries), strict=True)), strict=True))
    for field in _NESTED:
        if columns[field].count(_NULL) == len(entries):
            columns[field] = [None] * len(entries)
        else:
            columns[field] = [None if json == _NULL else str(json, "utf-8") for json in columns[field]]
    return columns


def _to_parquet(tables: Iterator[dict[str, list[Any]]], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    kinds = dict.fromkeys(("probability", "reward"), pa.float64()) | {"position": pa.int64()}
    kinds |= dict.fromkeys(("rewarded", "open", "restricted"), pa.bool_())
    as_read = pa.schema([(field, kinds.get(field, pa.string())) for field in FIELDS])
    stored = as_read.set(FIELDS.index("time"), pa.field("time", pa.timestamp("us", "UTC")))
    with pq.ParquetWriter(path, stored) as writer:
        group, size = [], 0
        for columns in tables:
            group.append(batch := pa.RecordBatch.from_pydict(columns, as_read))
            if (size := size + batch.nbytes) >= ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group).cast(stored))
                group, size = [], 0
        writer.write_table(pa.Table.from_batches(group, as_read).cast(stored))
