"""What the cells of a spreadsheet's column spell, judged by a sample of it."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import Any

_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-"}
_CODE = re.compile(r"0\d+")  # such as a postcode, which would not survive being a number
_GROUPING = re.compile(r"(?<=\d)[ \u00a0\u202f'\u2019](?=\d{3}\b)")
_are_plain = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,98}+)(?:\.[0-9]++)?+,)*+").fullmatch  # each followed by a comma
_CURRENCY = " \u00a0$€£¥"
_NUMBER = {
    point: re.compile(rf"[-+]?(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|(?={mark}\d))({mark}\d*)?([eE][-+]?\d+)?")
    for point, mark, group in ((".", r"\.", ","), (",", ",", r"\."))
}

Value = float | bool | str | None
Reader = Callable[[list[str]], list[Any]]  # of a run of one column's cells


class CellError(ValueError):
    """A cell that cannot be read."""

    def __init__(self, cell: str, message: str) -> None:
        super().__init__(message)
        self.cell = cell


def texts(cells: list[str]) -> list[str]:
    """Read cells as they are written."""
    return list(map(str.strip, cells))


def each_once(read: Callable[[str], Value], cells: list[str]) -> list[Value]:
    """Read cells with a function that may raise `ValueError`, each distinct one only once."""
    values = {}
    for cell in dict.fromkeys(cells):
        try:
            values[cell] = read(cell.strip())
        except ValueError as error:
            raise CellError(cell, str(error)) from None
    return list(map(values.__getitem__, cells))


class CsvColumn:
    """Reads the cells of one column as numbers, booleans or text."""

    def __init__(self, name: str, sample: list[str]) -> None:
        self.name, self.sample = name, sample
        self.points = ""  # the decimal marks that it may use: see `agree_on_points`
        self.shown_points = {fit for cell in set(sample) if len(fit := _fitting(cell)) == 1}
        kinds: Counter[str] = Counter()
        for cell, count in Counter(sample).items():
            kinds[_kind(cell)] += count
        self._is_text = bool(kinds["code"] or (kinds["text"] and kinds["text"] + kinds["boolean"] >= kinds["number"]))
        self._is_boolean = bool(kinds["boolean"]) and not kinds["text"]

    def numbers(self, cells: list[str]) -> list[Any]:
        """Read cells as numbers. None for an empty cell. `true` and `false` are 1 and 0."""
        return self._plain_numbers(cells) or each_once(self._number, cells)

    def features(self, cells: list[str]) -> list[Any]:
        """Read cells as features. Among text a cell stays as it is written, so that NO is Norway and NA is Namibia."""
        return (not self._is_text and self._plain_numbers(cells)) or each_once(self._feature, cells)

    def _plain_numbers(self, cells: list[str]) -> list[float] | None:
        """Read cells that are all spelt as a program would, which is far quicker, or return None."""
        joined = ",".join(cells) + ","
        are_plain = self.points == "." and joined.count(",") == len(cells) and _are_plain(joined)
        return list(map(float, cells)) if are_plain else None

    def _number(self, cell: str) -> float | None:
        value = self._spelt(cell)
        if isinstance(value, str):
            raise ValueError(f"{self.name} is {cell[:40]!r}, which is not a number.")
        return None if value is None else float(value)

    def _feature(self, cell: str) -> Value:
        if self._is_text or _CODE.fullmatch(cell):
            return cell or None
        value = self._spelt(cell)
        if self._is_boolean and isinstance(value, str):
            raise ValueError(
                f"{self.name} is {cell[:40]!r}, but the first rows were read as yes or no. "
                "If the column is text, move this row to the top."
            )
        return value

    def _spelt(self, cell: str) -> Value:
        if cell.isascii() and cell.isdigit() and len(cell) < 100:
            return float(cell)
        if self.points == "." and "," not in cell and _are_plain(cell + ","):
            return float(cell)
        folded = cell.lower()
        if folded in _MISSING:
            return None
        if folded in _BOOLEANS:
            return _BOOLEANS[folded]
        readings = {number for point in self.points if (number := _read(cell, point)) is not None}
        if len(readings) > 1:
            raise ValueError(
                f"{self.name} is {cell!r}, which could be {min(readings):g} or {max(readings):g}. "
                "Save the file without thousands separators, and with a point for decimals."
            )
        if not readings and _fitting(cell):
            raise ValueError(f"{self.name} is {cell!r}, but other rows use the other decimal mark.")
        return readings.pop() if readings else cell


def agree_on_points(columns: list[CsvColumn], separator: str) -> None:
    """Set each column's decimal marks.

    A column uses the decimal mark that its own cells show, or else the one that the other columns do.
    """
    in_file = {point for column in columns for point in column.shown_points}
    usual = "".join(in_file) if len(in_file) == 1 else "." if separator == "," and not in_file else ".,"
    for column in columns:
        column.points = "".join(column.shown_points) if len(column.shown_points) == 1 else usual


def _kind(cell: str) -> str:
    if cell.lower() in _MISSING:
        return "missing"
    if cell.lower() in _BOOLEANS:
        return "boolean"
    if _CODE.fullmatch(cell):
        return "code"
    return "number" if _fitting(cell) else "text"


def _read(cell: str, point: str) -> float | None:
    """Return the number that a cell spells if `point` is the decimal mark."""
    plain = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("-$", "-").rstrip("%").strip(_CURRENCY)
    if plain == "-" != cell:  # accountants write zero as a currency sign and a dash
        return 0.0
    bare = _GROUPING.sub("", plain)
    if not _NUMBER[point].fullmatch(bare):
        return None
    number = float(bare.replace("," if point == "." else ".", "").replace(",", "."))
    return (number / 100 if cell.endswith("%") else number) if math.isfinite(number) else None


def _fitting(cell: str) -> str:
    return "".join(point for point in _NUMBER if _read(cell, point) is not None)
