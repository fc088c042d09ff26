"""Reads a CSV as spreadsheets really save it, a row at a time.

The separator, title rows, empty rows and the spelling of numbers are worked out from the start of the file.
Where that is ambiguous, the error names the line and the value.
"""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from types import TracebackType
from typing import Self

from optimist.errors import InputError
from optimist.offline.files.cells import CsvColumn, Value, agree_on_points

SAMPLE_LINES = 2_000
_SEPARATORS = ",;\t|"


class Table:
    """A CSV file that is open for reading.

    The header is the first row with one of `needs`, whatever the letter case.
    """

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

    def __iter__(self) -> Iterator[list[str]]:
        """Yield each row's cells, stripped, one for each column."""
        width = len(self._header)
        try:
            for cells in self._reader:
                self.line = self._header_line + self._reader.line_num
                row = [cell.strip() for cell in cells]
                if not any(row) or row == self._header:
                    continue
                if len(row) != width:
                    row = self._fitted(row)
                yield row if len(self._kept) == width else [row[place] for place in self._kept]
        except csv.Error as error:
            self.line += 1
            raise self.error(f"{error}. Is a quote left open?") from None

    def read(self, cells: list[str], readers: Mapping[int, Callable[[str], Value]]) -> dict[str, Value]:
        """Return some cells of a row by their columns' names, each read by the reader for its place."""
        try:
            return {self.columns[place].name: read(cells[place]) for place, read in readers.items()}
        except ValueError as error:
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
        self._kept = [place for place, name in enumerate(self._header) if name]
        name, count = Counter(column_key(name) for name in self._header if name).most_common(1)[0]
        if count > 1:
            raise self.error(f"the column {name!r} appears {count} times.")
        body, rows = sample[self._header_line :], []
        self._reader = csv.reader(chain(body, lines), delimiter=separator, skipinitialspace=True, strict=True)
        with suppress(csv.Error):  # it comes up again, with its line, when the rows are read
            for cells in csv.reader(body, delimiter=separator, skipinitialspace=True):
                rows.append([cell.strip() for cell in cells])
        self.columns = [
            CsvColumn(self._header[place], [row[place] for row in rows if place < len(row) and row != self._header])
            for place in self._kept
        ]
        agree_on_points(self.columns, separator)

    def _find_header(self, sample: list[str]) -> tuple[int, str, list[str]]:
        """Return the first line that names a needed column, under the separator that splits it furthest."""
        needed = {column_key(name) for name in self._needs}
        for number, line in enumerate(sample[:100], 1):
            splits = {
                s: next(csv.reader([line[:100_000]], delimiter=s, skipinitialspace=True), []) for s in _SEPARATORS
            }
            fits = {
                s: [cell.strip() for cell in cells]
                for s, cells in splits.items()
                if needed & set(map(column_key, cells))
            }
            if fits:
                separator = max(fits, key=lambda s: len(fits[s]))
                if sum(map(bool, fits[separator])) > 1:
                    return number, separator, fits[separator]
        wanted = " or ".join(map(repr, self._needs))
        raise InputError(f"{self.path}: no header row has a column named {wanted} beside the others.")

    def _fitted(self, row: list[str]) -> list[str]:
        """Pad or trim a row. Some programs add empty cells at the end of a row, and some leave them out."""
        width = len(self._header)
        if any(row[width:]):
            raise self.error(
                f"it has {len(row)} cells, but the header has {width}. Quote cells that hold the separator."
            )
        return row[:width] + [""] * (width - len(row))


def column_key(name: str) -> str:
    """Return what is left of a column's name when letter case and the way of parting words are set aside."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())
