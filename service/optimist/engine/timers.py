"""Timers that cost next to nothing to set and to cancel."""

import asyncio
import time
from collections.abc import Callable

from msgspec import Struct

TICK_S = 0.005

# A timer's callback. It receives the previous tick's time: any reply from Redis that had come by then has been read.
Callback = Callable[[float], None]


class Clock:
    """The process's own clocks and event loop. Tests replace it with one that they control."""

    monotonic = staticmethod(time.monotonic)
    cpu_time = staticmethod(time.process_time)

    def call_later(self, seconds: float, callback: Callable[[float], None], argument: float) -> None:
        """Call a function after that many seconds."""
        asyncio.get_running_loop().call_later(seconds, callback, argument)


class Moment(Struct):
    """A time, with the seconds that this worker had spent computing by then."""

    time: float
    cpu_time: float


class Timers:
    """A set of timers. Nearly every one is cancelled at once, so a single tick looks over them all.

    A timer fires a tick late. If this process was held up, a reply that is waiting unread thus gets in first.
    """

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._due: dict[Callback, float] = {}
        self._is_ticking = False
        self._cpu_time = 0.0

    def now(self) -> Moment:
        """Return the present moment. Reading the CPU time is a system call, so one reading serves for a tick."""
        return Moment(self.clock.monotonic(), self._cpu_time if self._is_ticking else self.clock.cpu_time())

    def set(self, callback: Callback, due: float) -> None:
        """Call a function once the monotonic clock has passed `due`."""
        self._due[callback] = due
        if not self._is_ticking:
            self._schedule_tick()

    def cancel(self, callback: Callback) -> None:
        """Cancel a function's timer, if it has one."""
        self._due.pop(callback, None)

    def _schedule_tick(self) -> None:
        self._is_ticking = bool(self._due)
        if self._is_ticking:
            self._cpu_time = self.clock.cpu_time()
            self.clock.call_later(TICK_S, self._tick, self.clock.monotonic())

    def _tick(self, scheduled_at: float) -> None:
        firing = [callback for callback, due in self._due.items() if due <= scheduled_at]
        for callback in firing:
            del self._due[callback]
        self._schedule_tick()
        for callback in firing:
            callback(scheduled_at)
