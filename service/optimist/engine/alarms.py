"""Tells those who wait for Redis that they have waited long enough."""

import asyncio
from collections.abc import Callable
from time import monotonic

TICK_S = 0.005

Ring = Callable[[], None]


class Alarms:
    """Nearly every alarm is cancelled at once, so one timer looks over them all.

    An alarm rings a tick late. If this process was held up, a reply that is waiting unread thus gets in first.
    """

    def __init__(self) -> None:
        self._due: dict[Ring, float] = {}
        self._is_ticking = False

    def set(self, ring: Ring, seconds: float) -> None:
        """Call `ring` when the time is up. Setting it again replaces that time."""
        self._due[ring] = monotonic() + seconds
        if not self._is_ticking:
            self._wind()

    def cancel(self, ring: Ring) -> None:
        self._due.pop(ring, None)

    def _wind(self) -> None:
        self._is_ticking = bool(self._due)
        if self._is_ticking:
            asyncio.get_running_loop().call_later(TICK_S, self._tick, monotonic())

    def _tick(self, wound_at: float) -> None:
        ringing = [ring for ring, due in self._due.items() if due <= wound_at]
        for ring in ringing:
            del self._due[ring]
        self._wind()
        for ring in ringing:
            ring()
