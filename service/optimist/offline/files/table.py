"""Reads a CSV as spreadsheets really save it, a few rows at a time.

The separator, title rows, empty rows and the spelling of numbers are worked out from the start of the file.
Where that is ambiguous, the error names the line and the value.
"""

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from operator import attrgetter, itemgetter
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from optimist.errors import InputError
from optimist.offline.files.cells import CellError, CsvColumn, Reader, agree_on_points
from optimist.offline.files.layout import column_key

SAMPLE_LINES = 2_000
ROWS_AT_ONCE = 400  # so few that they stay in the processor's cache, which halves the time
_SEPARATORS = ",;\t|"

_Row = tuple[list[str], int]  # its cells and its line


class Table:
    """A CSV file that is open for reading.

    The header is the first row with one of `needs`, whatever the letter case, or else the first of the widest.
    """

    _reader: Any  # a `csv.reader`

    def __init__(self, path: Path, needs: Sequence[str]) -> None:
        self.path, self._needs = path, needs
        self.line = 0

    def __enter__(self) -> Self:
        try:
            self._raw = self.path.open("rb")
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}.") from None
        binary = gzip.GzipFile(fileobj=self._raw) if self.path.suffix == ".gz" else self._raw
        self._file = io.TextIOWrapper(binary, encoding="utf-8-sig", newline="")
        try:
            self._open()
        except BaseException:
            self.__exit__(None, None, None)
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        self._file.close()
        self._raw.close()

    @property
    def progress(self) -> float:
        """The share of the file that has been read."""
        return self._raw.tell() / max(self._size, 1)

    def chunks(self, readers: Mapping[str, Reader]) -> Iterator[tuple[Sequence[int], dict[str, list[Any]]]]:
        """Yield runs of rows: their lines, and the cells of the named columns as each one's reader makes them."""
        places = {name: self._header.index(name) for name in readers}
        while rows := self._next_rows():
            if rows := self._tidied(rows):
                cells, lines = zip(*rows, strict=True)
                columns = {name: list(map(itemgetter(place), cells)) for name, place in places.items()}
                yield lines, {name: self._read(read, columns[name], lines) for name, read in readers.items()}

    def _next_rows(self) -> list[_Row]:
        rows: list[_Row] = []
        lines = map(self._header_line.__add__, map(attrgetter("line_num"), repeat(self._reader)))
        try:
            rows.extend(islice(zip(self._reader, lines, strict=False), ROWS_AT_ONCE))
        except csv.Error as error:
            self.line = (rows[-1][1] if rows else self.line) + 1
            raise self.error(f"{error}. Is a quote left open?") from None
        if rows:
            self.line = rows[-1][1]
        return rows

    def _tidied(self, rows: list[_Row]) -> list[_Row]:
        """Leave out empty rows and repeats of the header, and give every other row a cell for each column."""
        header, cells = self._header, list(map(itemgetter(0), rows))
        is_even = set(map(len, cells)) == {len(header)}
        if is_even and {"", header[0]}.isdisjoint(map(str.strip, map(itemgetter(0), cells))):
            return rows
        tidy = []
        for row, self.line in rows:
            if any(stripped := list(map(str.strip, row))) and stripped != header:
                tidy.append((self._fitted(stripped), self.line))
        return tidy

    def _read(self, read: Reader, cells: list[str], lines: Sequence[int]) -> list[Any]:
        """Read a column's cells. If one cannot be read, name its line."""
        try:
            return read(cells)
        except CellError as error:
            self.line = lines[cells.index(error.cell)]
            raise self.error(str(error)) from None

    def error(self, message: str) -> InputError:
        """Return an error that names the current line."""
        return InputError(f"{self.path}, line {self.line}: {message}")

    def _lines(self) -> Iterator[str]:
        try:
            yield from self._file
        except UnicodeDecodeError:
            raise InputError(f'{self.path} is not UTF-8 text. From a spreadsheet, save it as "CSV UTF-8".') from None
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self.path} cannot be read: {error}.") from None

    def _open(self) -> None:
        self._size = self.path.stat().st_size
        lines = self._lines()
        sample = list(islice(lines, SAMPLE_LINES))
        self._header_line, separator, self._header = self._find_header(sample)
        self.line = self._header_line
        kept = [place for place, name in enumerate(self._header) if name]
        name, count = Counter(column_key(name) for name in self._header if name).most_common(1)[0]
        if count > 1:
            raise self.error(f"the column {name!r} appears {count} times.")
        body, rows = sample[self._header_line :], []
        self._reader = csv.reader(chain(body, lines), delimiter=separator, skipinitialspace=True, strict=True)
        with suppress(csv.Error):  # it comes up again, with its line, when the rows are read
            for cells in csv.reader(body, delimiter=separator, skipinitialspace=True):
                rows.append([cell.strip() for cell in cells])
        self.columns = [
            CsvColumn(
                self._header[place],
                [row[place] for row in rows if place < len(row) and any(row) and row != self._header],
            )
            for place in kept
        ]
        agree_on_points(self.columns, separator)

    def _find_header(self, sample: list[str]) -> tuple[int, str, list[str]]:
        """Return the header's line, the separator that splits it furthest, and its cells."""
        needed, splits = {column_key(name) for name in self._needs}, []
        for number, line in enumerate(sample[:100], 1):
            for separator in _SEPARATORS:
                cells = [
                    cell.strip()
                    for cell in next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
                ]
                splits.append((number, separator, cells))
        filled = [split for split in splits if any(split[2])]
        if not filled:
            raise InputError(f"{self.path} is empty.")
        fits = [split for split in filled if needed & set(map(column_key, split[2]))]
        if several := [split for split in fits if sum(map(bool, split[2])) > 1]:  # a title may be a column's name
            return min(several, key=lambda split: (split[0], -len(split[2])))
        widest = max(filled, key=lambda split: len(split[2]))
        return fits[0] if fits and len(widest[2]) == 1 else widest

    def _fitted(self, row: list[str]) -> list[str]:
        """Pad or trim a row. Some programs add empty cells at the end of a row, and some leave them out."""
        width = len(self._header)
        if any(row[width:]):
            raise self.error(
                f"it has {len(row)} cells, but the header has {width}. Quote cells that hold the separator."
            )
        return row[:width] + [""] * (width - len(row))
