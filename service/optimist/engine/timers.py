"""Tells those who wait for Redis that they have waited long enough."""

import asyncio
from collections.abc import Callable
from time import monotonic, thread_time

TICK_S = 0.005

# Is given the time of the tick before: any reply that had come by then has been read.
Ring = Callable[[float], None]

# The time, and the seconds that this worker had spent computing by then.
Moment = tuple[float, float]


class Alarms:
    """Nearly every alarm is cancelled at once, so one timer looks over them all.

    An alarm rings a tick late. If this process was held up, a reply that is waiting unread thus gets in first.
    """

    def __init__(self) -> None:
        self._due: dict[Ring, float] = {}
        self._is_ticking = False
        self._computed = 0.0

    def now(self) -> Moment:
        """Reading the worker's own clock is a system call, so one reading serves for a tick."""
        return monotonic(), self._computed if self._is_ticking else thread_time()

    def set(self, ring: Ring, due: float) -> None:
        """Call `ring` once the monotonic clock has passed `due`."""
        self._due[ring] = due
        if not self._is_ticking:
            self._wind()

    def cancel(self, ring: Ring) -> None:
        self._due.pop(ring, None)

    def _wind(self) -> None:
        self._is_ticking = bool(self._due)
        if self._is_ticking:
            self._computed = thread_time()
            asyncio.get_running_loop().call_later(TICK_S, self._tick, monotonic())

    def _tick(self, wound_at: float) -> None:
        ringing = [ring for ring, due in self._due.items() if due <= wound_at]
        for ring in ringing:
            del self._due[ring]
        self._wind()
        for ring in ringing:
            ring(wound_at)
