"""Times one lane's waiting for Redis."""

from collections.abc import Callable
from time import monotonic, thread_time
from typing import NamedTuple

from optimist.engine.alarms import Alarms, Ring


class _Moment(NamedTuple):
    time: float
    computed: float  # the seconds that this worker had spent computing


class Patience:
    """One round trip that takes the whole deadline is a stall. Several shorter ones can make a request overdue.

    A request's own round trips count toward that, and so does the one that it queued behind. The worker's computing
    does not, so a heavy experiment is not taken for a slow Redis.
    """

    def __init__(self, alarms: Alarms, deadline: float, on_stall: Ring, on_overdue: Callable[[float], None]) -> None:
        """`on_overdue` is given the time up to which arrivals are overdue, again and again until `end_turn`."""
        self._alarms, self._on_stall, self._on_overdue = alarms, on_stall, on_overdue
        self._allowance = 0.9 * deadline  # the rest is for answering
        self._turn: _Moment | None = None  # when the latest began, unless the lane has been idle since
        self._since = _Moment(0.0, 0.0)  # no waiting before then counts

    def begin_turn(self, *, is_retry: bool) -> None:
        now = _Moment(monotonic(), thread_time())
        if not is_retry:
            self._since = self._turn or now
        self._turn = now
        self._alarms.set(self._check, self._since.time + self._allowance - now.time)

    def begin_trip(self) -> None:
        self._alarms.set(self._on_stall, self._allowance)

    def end_turn(self, *, is_last: bool) -> None:
        self._alarms.cancel(self._on_stall)
        self._alarms.cancel(self._check)
        if is_last:
            self._turn = None

    def _check(self) -> None:
        self._alarms.set(self._check, 0)
        arrival = monotonic() - self._allowance - (thread_time() - self._since.computed)
        if arrival >= self._since.time:
            self._on_overdue(arrival)
