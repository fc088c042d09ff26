"""Times as files spell them."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

_MILLISECONDS_FROM = 1e11  # as seconds since 1970, this would be past the year 5000


class Times:
    """Reads one column's times. They are in UTC unless they say otherwise. Errors are `ValueError`s."""

    def __init__(self, cells: Iterable[object]) -> None:
        """Learn from the column whether it puts the day or the month first."""
        self._orders = {True, False}
        for cell in cells:
            if isinstance(cell, str) and not _unambiguous(cell):
                with suppress(ValueError):
                    if len(fitting := _readings(cell)) == 1:
                        self._orders = set(fitting)
                        break

    def read(self, cell: object) -> datetime:
        """Return the time that a cell spells."""
        if not (time := cell if isinstance(cell, datetime) else _unambiguous(str(cell))):
            readings = {each for is_day_first, each in _readings(str(cell)).items() if is_day_first in self._orders}
            if len(readings) != 1:
                raise ValueError(f"time is {cell!r}, and it is unclear which is the day. Write it as 2027-01-31 18:30.")
            time = readings.pop()
        return time.replace(tzinfo=time.tzinfo or UTC)


def _unambiguous(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError, OSError):
        if ":" not in text and (number := float(text)) > 1e9:
            return datetime.fromtimestamp(number / 1000 if number > _MILLISECONDS_FROM else number, UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text) if ":" in text else None
    return None


def _readings(text: str) -> dict[bool, datetime]:
    """Return the time under each order that fits, by whether the day comes first."""
    if ":" not in text:
        raise ValueError(f"time is {text[:40]!r}, which has no time of day.")
    try:
        with warnings.catch_warnings(action="error"):  # an unknown time zone would be dropped
            month_first, day_first = (
                parser.parse(text, dayfirst=order and not text[:4].isdigit()) for order in (False, True)
            )
    except ValueError, OverflowError, Warning:
        raise ValueError(f"time is {text[:40]!r}, which is not a time with a known zone.") from None
    if (
        month_first != day_first
        or month_first.day == month_first.month
        or not (first := re.match(r"\d\d?(?=[./-]\d)", text))
    ):
        return {False: month_first, True: day_first}
    return {int(first[0]) == day_first.day: day_first}
