"""Reads a CSV as spreadsheets really save it, a row at a time.

The separator, title rows, empty rows and the spelling of numbers are worked out from the start of the file.
Where that is ambiguous, the error names the line and the value.
"""

import csv
import gzip
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from types import TracebackType
from typing import Self

from optimist.errors import InputError

SAMPLE_LINES = 2_000
_SEPARATORS = ",;\t|"
_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-"}
_GROUPING = re.compile(r"(?<=\d)[ \u00a0\u202f'\u2019](?=\d{3}\b)")
_CURRENCY = " \u00a0$€£¥"
_NUMBER = {
    point: re.compile(rf"[-+]?(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|(?={mark}\d))({mark}\d*)?([eE][-+]?\d+)?")
    for point, mark, group in ((".", r"\.", ","), (",", ",", r"\."))
}

Value = float | bool | str | None


class Table:
    """Columns are found by name, whatever the letter case. The header is the first row with one of `needs`."""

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
        return self._raw.tell() / max(self._size, 1)

    def __iter__(self) -> Iterator[list[str]]:
        """Each row's cells, stripped, one for each column."""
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

    def find(self, *names: str) -> int | None:
        """The place of the first of these columns that the file has."""
        keys = [_key(column) for column in self.columns]
        return next((keys.index(_key(name)) for name in names if _key(name) in keys), None)

    def number(self, row: list[str], place: int) -> float | None:
        """None for an empty cell. `true` and `false` are 1 and 0."""
        value = self.value(row, place)
        if isinstance(value, str):
            raise self.error(f"{self.columns[place]} is {value[:40]!r}, which is not a number.")
        return None if value is None else float(value)

    def value(self, row: list[str], place: int) -> Value:
        """A cell as what it spells: nothing, a number, a boolean, or else text."""
        text = row[place]
        if text.isascii() and text.isdigit() and len(text) < 100:
            return float(text)
        folded = text.lower()
        if folded in _MISSING:
            return None
        if folded in _BOOLEANS:
            return _BOOLEANS[folded]
        readings = {_read(text, point) for point in self._points[place]} - {None}
        if len(readings) > 1:
            raise self.error(
                f"{self.columns[place]} is {text!r}, which could be {min(readings):g} or {max(readings):g}. "  # type: ignore[type-var]
                "Save the file without thousands separators, and with a point for decimals."
            )
        if not readings and any(_read(text, point) is not None for point in _NUMBER):
            raise self.error(f"{self.columns[place]} is {text!r}, but other rows use the other decimal mark.")
        return readings.pop() if readings else text

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {message}")

    def _lines(self) -> Iterator[str]:
        try:
            yield from self._file
        except UnicodeDecodeError:
            raise InputError(f'{self.path} is not UTF-8 text. From a spreadsheet, save it as "CSV UTF-8".') from None
        except (OSError, EOFError) as error:
            raise InputError(f"{self.path} cannot be read: {error}.") from None

    def _open(self) -> None:
        self._size = self.path.stat().st_size
        lines = self._lines()
        sample = list(islice(lines, SAMPLE_LINES))
        self._header_line, separator, self._header = self._find_header(sample)
        self.line = self._header_line
        self._kept = [place for place, name in enumerate(self._header) if name]
        self.columns = [self._header[place] for place in self._kept]
        name, count = Counter(map(_key, self.columns)).most_common(1)[0]
        if count > 1:
            raise self.error(f"the column {name!r} appears {count} times.")
        body = sample[self._header_line :]
        self._reader = csv.reader(chain(body, lines), delimiter=separator, skipinitialspace=True, strict=True)
        rows = list(csv.reader(body, delimiter=separator, skipinitialspace=True))
        self._points = _decimal_marks([[row[p].strip() for row in rows if p < len(row)] for p in self._kept], separator)

    def _find_header(self, sample: list[str]) -> tuple[int, str, list[str]]:
        """The first line that names a needed column, under the separator that splits it furthest."""
        needed = {_key(name) for name in self._needs}
        for number, line in enumerate(sample[:100], 1):
            splits = {
                s: next(csv.reader([line[:100_000]], delimiter=s, skipinitialspace=True), []) for s in _SEPARATORS
            }
            fits = {
                s: [cell.strip() for cell in cells] for s, cells in splits.items() if needed & set(map(_key, cells))
            }
            if fits:
                separator = max(fits, key=lambda s: len(fits[s]))
                if sum(map(bool, fits[separator])) > 1:
                    return number, separator, fits[separator]
        wanted = " or ".join(map(repr, self._needs))
        raise InputError(f"{self.path}: no header row has a column named {wanted} beside the others.")

    def _fitted(self, row: list[str]) -> list[str]:
        """Some programs add empty cells at the end of a row, and some leave them out."""
        width = len(self._header)
        if any(row[width:]):
            raise self.error(
                f"it has {len(row)} cells, but the header has {width}. Quote cells that hold the separator."
            )
        return row[:width] + [""] * (width - len(row))


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _read(text: str, point: str) -> float | None:
    """The number that `text` spells if `point` is the decimal mark."""
    bare = _GROUPING.sub(
        "", unicodedata.normalize("NFKC", text).replace("−", "-").replace("-$", "-").rstrip("%").strip(_CURRENCY)
    )
    if not _NUMBER[point].fullmatch(bare):
        return None
    number = float(bare.replace("," if point == "." else ".", "").replace(",", "."))
    return (number / 100 if text.endswith("%") else number) if math.isfinite(number) else None


def _decimal_marks(columns: list[list[str]], separator: str) -> list[str]:
    """The marks that each column may use: as its own cells show, or else as the other columns do."""
    shown = [{fit for cell in set(cells) if len(fit := _fitting(cell)) == 1} for cells in columns]
    in_file = set().union(*shown)
    usual = "".join(in_file) if len(in_file) == 1 else "." if separator == "," and not in_file else ".,"
    return ["".join(own) if len(own) == 1 else usual for own in shown]


def _fitting(cell: str) -> str:
    return "".join(point for point in _NUMBER if _read(cell, point) is not None)
