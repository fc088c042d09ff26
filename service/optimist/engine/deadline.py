"""Times one lane's waiting for Redis."""

import math
from collections.abc import Callable
from time import monotonic

from optimist.engine.timers import Alarms, Moment


class Patience:
    """One round trip that takes the whole deadline is a stall. Several shorter ones can make a request overdue.

    A request's own round trips count toward that, and so does the one that it queued behind. The worker's computing
    does not, so a heavy experiment is not taken for a slow Redis.
    """

    def __init__(
        self, alarms: Alarms, deadline: float, on_stall: Callable[[], None], on_overdue: Callable[[float], None]
    ) -> None:
        """`on_overdue` is given the time up to which arrivals are overdue, again and again until `end_turn`."""
        self._alarms, self._on_stall, self._on_overdue = alarms, on_stall, on_overdue
        self._allowance = 0.9 * deadline  # the rest is for answering
        self._turn: Moment | None = None  # when the latest began, unless the lane has been idle since
        self._since: Moment = 0.0, 0.0  # no waiting before then counts
        self._stalls_at = math.inf

    def begin_turn(self, *, is_retry: bool) -> None:
        now = self._alarms.now()
        if not is_retry:
            self._since = self._turn or now
        self._turn = now
        self._alarms.set(self._check, self._since[0] + self._allowance)

    def begin_trip(self) -> None:
        self._stalls_at = monotonic() + self._allowance

    def end_turn(self, *, is_last: bool) -> None:
        self._alarms.cancel(self._check)
        if is_last:
            self._turn = None

    def _check(self, as_of: float) -> None:
        self._alarms.set(self._check, as_of)
        since, computed = self._since
        if as_of >= self._stalls_at:
            self._stalls_at = math.inf
            self._on_stall()
        elif (arrival := as_of - self._allowance - (self._alarms.now()[1] - computed)) >= since:
            self._on_overdue(arrival)
