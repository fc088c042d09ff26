"""Gives the lanes their turns, and sends their batches to Redis in flights that share a script call and an fsync."""

import asyncio
from collections import deque
from collections.abc import Coroutine, Sequence
from time import monotonic

from optimist.engine.queue import TURN_S, Lane
from optimist.store.messages import Reply
from optimist.store.store import Store

# A flight leaves once its batches have taken this long to score, so that Redis works on it while the next is scored.
BOARDING_S = 0.0001

# One flight leaves in each turn of the event loop, so where other work makes turns this long it takes far more.
LONG_TURN_S = 0.005


class Dispatcher:
    def __init__(self, store: Store) -> None:
        self._store, self._loop = store, asyncio.get_running_loop()
        self._waiting: deque[Lane] = deque()
        self._is_boarding = False
        self._announced_at = 0.0
        self._running: set[asyncio.Task[None]] = set()

    def call(self, lane: Lane) -> None:
        """Give a lane its turn, once the requests that have already arrived are read."""
        self._waiting.append(lane)
        self._announce()

    def _announce(self) -> None:
        if not self._is_boarding:
            self._is_boarding, self._announced_at = True, monotonic()
            self._start(self._run())

    async def _run(self) -> None:
        self._is_boarding = False
        while flight := self._board():
            await self._fly(flight)
            # A long queue goes on at once, and more requests are read while Redis works on it.
            if not any(lane.is_crowded for lane in flight):
                return

    def _board(self) -> list[Lane]:
        flight: list[Lane] = []
        now = monotonic()
        leaves = now + (TURN_S if now - self._announced_at > LONG_TURN_S else BOARDING_S)
        while self._waiting and monotonic() < leaves:
            lane = self._waiting.popleft()
            try:
                if lane.take():
                    lane.score()
                    flight.append(lane)
                else:
                    self._start(self._catch_up(lane))
            except Exception as error:
                lane.fail(error)
        if self._waiting:
            self._announce()
        # On a Cluster a script keeps to one experiment. Those for one node still share round trips.
        while len(flight) > 1 and self._store.link.is_cluster:
            self._start(self._fly([flight.pop()]))
        return flight

    async def _catch_up(self, lane: Lane) -> None:
        try:
            await lane.get_ready()
            lane.score()
        except Exception as error:
            lane.fail(error)
        else:
            await self._fly([lane])

    async def _fly(self, lanes: list[Lane]) -> None:
        replies: Sequence[Reply | Exception]
        try:
            replies = await self._store.commit([lane.commit() for lane in lanes])
        except Exception as error:
            replies = [error] * len(lanes)
        for lane, reply in zip(lanes, replies, strict=True):
            try:
                if isinstance(reply, Exception):
                    raise reply
                lane.land(reply)
            except Exception as error:
                lane.fail(error)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = self._loop.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
