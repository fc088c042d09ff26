"""Reads decisions, totals or rewards from JSON Lines, CSV or Parquet, whatever their columns are called."""

import codecs
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import chain, groupby, islice, repeat
from pathlib import Path
from types import NoneType
from typing import Any

import orjson

from optimist.errors import InputError, OptimistError
from optimist.offline.files.cells import Reader, each_once, texts
from optimist.offline.files.export import FORMULA
from optimist.offline.files.layout import DECISIONS, Layout, Roles
from optimist.offline.files.table import ROWS_AT_ONCE, SAMPLE_LINES, Table

Row = dict[str, Any]
Columns = dict[str, list[Any]]  # a run of rows
Progress = Callable[[float], object]

_JSON_ROLES = ("context", "features", "actions")


def _unescaped(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA) else text


# How a CSV's roles are read, where they are not numbers.
_TEXTS: dict[str, Reader] = dict.fromkeys(("arm", "unit"), partial(each_once, _unescaped))
_TEXTS |= dict.fromkeys((*_JSON_ROLES, "reason", "decision_id", "request_id", "reward_id", "metric", "time"), texts)


class RowFile:
    """A file of rows. It can be read any number of times."""

    layout: Layout  # of the rows that were read last

    def __init__(self, path: Path, roles: Roles | None = None, needs: Sequence[str] = ("arm",)) -> None:
        """The file must have one of the roles that it `needs`."""
        if not path.is_file():
            raise InputError(f"{path}: there is no such file.")
        self.path, self._roles, self._needs = path, roles or Roles(DECISIONS), needs
        self._is_parquet = path.suffix.lower() == ".parquet"

    def where(self, number: int) -> str:
        """Name a row's place in the file."""
        return f"{self.path}, {'row' if self._is_parquet else 'line'} {number}"

    def chunks(self, progress: Progress) -> Iterator[tuple[Sequence[int], Columns]]:
        """Yield runs of rows: their numbers, and the values of each role. Features are under `context`."""
        read = self._from_lines if self.path.suffix.lower() in (".jsonl", ".ndjson", ".json") else self._from_csv
        for numbers, columns in (self._from_parquet if self._is_parquet else read)(progress):
            roles = {role: columns[name] for name, role in self.layout.roles.items()}
            for role in roles.keys() & _JSON_ROLES:
                roles[role] = self._decoded(role, numbers, roles[role])
            if features := self.layout.features:
                roles["context"] = list(as_rows({name: columns[name] for name in features}))
            yield numbers, roles

    def rows(self, progress: Progress) -> Iterator[tuple[str, Row]]:
        """Yield each row's place in the file, and its fields by role."""
        place = self.where(0)[:-1]
        for numbers, roles in self.chunks(progress):
            yield from zip([f"{place}{number}" for number in numbers], as_rows(roles), strict=True)

    def checked[Checked](self, check: Callable[[slice], Checked], numbers: Sequence[int]) -> Checked:
        """Check a run of rows at once. If that raises an `OptimistError`, find the row, and name its place."""
        try:
            return check(slice(None))
        except OptimistError:
            for place, number in enumerate(numbers):
                try:
                    check(slice(place, place + 1))
                except OptimistError as error:
                    raise InputError(f"{self.where(number)}: {error}") from None
            raise

    def numbers(self, role: str, numbers: Sequence[int], values: list[Any]) -> list[float | None]:
        """Return a run of a role's values as numbers, or None where they are empty."""
        if set(map(type, values)) <= {float, NoneType}:
            return values
        return [number_in({role: value}, role, self.where(n)) for n, value in zip(numbers, values, strict=True)]

    def arms(self, names: ArmNames, numbers: Sequence[int], cells: list[Any]) -> list[str]:
        """Return the arm that each of a run of cells names."""
        if set(map(type, cells)) != {str}:
            cells = [cell if cell is None else str(cell) for cell in cells]
        first_lines = dict(zip(reversed(cells), reversed(numbers), strict=True))
        arms = {cell: names.of(cell, self.where(first_lines[cell])) for cell in dict.fromkeys(cells)}
        return list(map(arms.__getitem__, cells))

    def _lay_out(self, sample: Mapping[str, Sequence[Any]], where: str) -> Layout:
        self.layout = Layout(self._roles, sample, where)
        self.layout.require(*self._needs)
        return self.layout

    def _decoded(self, role: str, numbers: Sequence[int], values: list[Any]) -> list[Any]:
        kinds, decoded = set(map(type, values)), list[Any]()
        if str not in kinds:
            return values
        try:
            if kinds == {str} and all(values):
                decoded.extend(map(orjson.loads, values))
            elif any(values):
                decoded.extend(orjson.loads(value or "null") if type(value) is str else value for value in values)
        except ValueError:
            raise InputError(f"{self.where(numbers[len(decoded)])}: {role} is not JSON.") from None
        return decoded or [None] * len(values)

    def _from_csv(self, progress: Progress) -> Iterator[tuple[Sequence[int], Columns]]:
        with Table(self.path, self._roles.headers) as table:
            layout = self._lay_out({column.name: column.sample for column in table.columns}, self.where(table.line))
            readers: dict[str, Reader] = {}
            for column in table.columns:
                if role := layout.roles.get(column.name):
                    readers[column.name] = _TEXTS.get(role, column.numbers)
                elif column.name in layout.features:
                    readers[column.name] = column.features
            for chunk in table.chunks(readers):
                yield chunk
                progress(table.progress)

    def _from_lines(self, progress: Progress) -> Iterator[tuple[Sequence[int], Columns]]:
        """Yield runs of lines that have the same keys. The first lines show which keys are ids."""
        lines = self._objects(progress)
        first, layouts = list(islice(lines, SAMPLE_LINES)), dict[tuple[str, ...], Layout]()
        for names, run in groupby(chain(first, lines), lambda line: tuple(line[1])):
            while chunk := list(islice(run, ROWS_AT_ONCE)):
                if names not in layouts:
                    sample = {name: [row[name] for _, row in first if name in row] for name in names}
                    layouts[names] = self._lay_out(sample, self.where(chunk[0][0]))
                self.layout = layouts[names]
                yield [number for number, _ in chunk], {name: [row[name] for _, row in chunk] for name in names}

    def _objects(self, progress: Progress) -> Iterator[tuple[int, Row]]:
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                row = None
                with suppress(ValueError):
                    row = orjson.loads(line.removeprefix(codecs.BOM_UTF8))
                if not isinstance(row, dict):
                    raise InputError(f"{self.where(number)}: it is not one JSON object.")
                yield number, row
                if number % ROWS_AT_ONCE == 0:
                    progress(file.tell() / size)

    def _from_parquet(self, progress: Progress) -> Iterator[tuple[Sequence[int], Columns]]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with pq.ParquetFile(self.path) as file:
                done = 0
                for batch in file.iter_batches(SAMPLE_LINES):
                    layout = self.layout if done else self._lay_out(batch.to_pydict(), str(self.path))
                    yield (
                        range(done + 1, (done := done + len(batch)) + 1),
                        batch.select([*layout.roles, *layout.features]).to_pydict(),
                    )
                    progress(done / file.metadata.num_rows)
        except pa.ArrowException as error:
            raise InputError(f"{self.path} cannot be read as Parquet: {error}") from None


def as_rows(columns: Columns) -> Iterator[Row]:
    """Return a run of rows one by one."""
    return map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True)))


def number_in(row: Row, field: str, where: str) -> float | None:
    """Return a row's field as a number, or None if it is empty."""
    if type(value := row.get(field)) is float:
        return value
    if value is not None and not isinstance(value, int | Decimal):
        raise InputError(f"{where}: {field} is {str(value)[:40]!r}, which is not a number.")
    return None if value is None else float(value)


class ArmNames:
    """Matches arms as a file spells them to the known ones: exactly, or else whatever the case."""

    def __init__(self, known: list[str], *, ignores_case: bool = True) -> None:
        self._known, self._ignores_case = set(known), ignores_case
        self._folded = {name.strip().casefold(): name for name in known}

    def of(self, spelt: object, where: str) -> str:
        """Return the arm that a cell names."""
        if spelt in (None, ""):
            raise InputError(f"{where}: arm is empty.")
        name = str(spelt)
        return (
            name
            if name in self._known or not self._ignores_case
            else self._folded.setdefault(name.strip().casefold(), name)
        )
