"""Tells those who wait for Redis that they have waited long enough."""

import asyncio
import time
from collections.abc import Callable

# A timer that fires this late was held up by this process, so a reply may be waiting unread. It gets that
# long again, once.
LATE_S = 0.02

Ring = Callable[[], None]


class Alarms:
    """All run equally long, so they are due in the order of their setting, and one timer serves them all."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due: dict[Ring, float] = {}
        self._is_timed = False

    def set(self, ring: Ring) -> None:
        """Call `ring` when the time is up. Setting it again starts the wait anew."""
        self._due.pop(ring, None)
        self._due[ring] = time.monotonic() + self._seconds
        if not self._is_timed:
            self._wait(self._seconds)

    def cancel(self, ring: Ring) -> None:
        self._due.pop(ring, None)

    def _wait(self, seconds: float, *, may_wait: bool = True) -> None:
        self._is_timed = True
        asyncio.get_running_loop().call_later(seconds, self._check, time.monotonic() + seconds, may_wait)

    def _check(self, expected: float, may_wait: bool) -> None:
        if may_wait and time.monotonic() > expected + LATE_S:
            self._wait(LATE_S, may_wait=False)
            return
        while self._due:
            ring, due = next(iter(self._due.items()))
            if due > expected:
                self._wait(max(due - time.monotonic(), 0))
                return
            del self._due[ring]
            ring()
        self._is_timed = False
