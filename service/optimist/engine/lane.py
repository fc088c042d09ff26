"""Serves one experiment's requests in batches, with no timer.

Whatever arrives during one round trip to Redis forms the next batch, so a lone request waits for nothing,
and under load many requests share one script call and one fsync.
"""

import asyncio
import logging
import time
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from optimist import limits
from optimist.engine.mirror import Mirror
from optimist.engine.task import Task
from optimist.engine.writer import Writer
from optimist.errors import (
    InternalError,
    OptimistError,
    OverloadedError,
    UnavailableError,
    UnknownDecisionError,
    UnknownExperimentError,
)
from optimist.experiment.fallback import fallback
from optimist.store.store import Store
from optimist.vitals import Vitals

logger = logging.getLogger(__name__)

# A batch is sized to take about this long, so that a heavy experiment leaves the others their turns.
TURN_S = 0.02

# With more than this much work waiting, an experiment sheds new requests.
BACKLOG_S = 2.0

# A timer that fires this late was held up by this process, so a reply may be waiting unread.
LATE_S = 0.02


class Lane:
    def __init__(
        self, store: Store, name: str, vitals: Vitals, deadline: float, on_gone: Callable[["Lane"], None]
    ) -> None:
        self.mirror = Mirror(store, name)
        self._vitals, self._on_gone = vitals, on_gone
        self._rng = np.random.default_rng()
        self._loop = asyncio.get_running_loop()
        # Redis has most of the deadline to answer, and a little less to start, so that it records no fallback.
        self._patience = 0.9 * deadline
        self.writer = Writer(store, self.mirror, vitals, self._rng, 0.75 * deadline, self._set_alarm)
        self._queue: list[Task] = []
        self._batch: list[Task] = []
        self._runner: asyncio.Task[None] | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._stalled = False
        self._cost = TURN_S / 16  # seconds of work for one request, as last measured

    def submit(self, task: Task) -> None:
        waiting = len(self._queue)
        if self._stalled and self._runner and task.chooses:
            self._fall_back([task])  # the batch that is under way will find out when Redis is back
        elif waiting >= limits.BATCH_REQUESTS and (
            waiting >= limits.QUEUED_REQUESTS or waiting * self._cost > BACKLOG_S
        ):
            task.finish(OverloadedError(f"{waiting:,} requests are waiting for this experiment. Try again shortly."))
        else:
            self._queue.append(task)
            if not self._runner:
                self._runner = self._loop.create_task(self._run())

    async def _run(self) -> None:
        while self._queue:
            self._batch = batch = self._take()
            self._set_alarm()
            try:
                async with self.mirror.lock:
                    work = await self.writer.serve(batch)
                self._stalled = False
                self._cost = max(work / len(batch), self._cost / 4)
            except OptimistError as error:
                self._fail(batch, error)
            except Exception:
                logger.exception("Experiment %r: a batch failed.", self.mirror.name)
                self._fail(batch, InternalError())
            if self._queue:
                await asyncio.sleep(0)  # whatever has arrived during the fold joins the next batch
        if self._alarm:
            self._alarm.cancel()
        self._runner, self._alarm, self._batch = None, None, []
        if not self.mirror.last_known:
            self._on_gone(self)

    def _take(self) -> list[Task]:
        size = min(max(int(TURN_S / self._cost), 1), limits.BATCH_REQUESTS)
        batch = self._queue[:size]
        ranks = [task.chooses and task.request.top for task in batch]
        if any(ranks):  # each is a decision, with its own work and record
            del batch[1 + bisect_left(list(accumulate(count or 1 for count in ranks)), size) :]
        del self._queue[: len(batch)]
        self._vitals.batch_size.observe(len(batch))
        return batch

    def _set_alarm(self, delay: float | None = None) -> None:
        """Start the wait for Redis anew."""
        if self._alarm:
            self._alarm.cancel()
        delay = delay or self._patience
        self._alarm = self._loop.call_later(delay, self._ring, time.monotonic() + delay)

    def _ring(self, due: float) -> None:
        if time.monotonic() > due + LATE_S:
            self._set_alarm(LATE_S)
        elif self.mirror.last_known:
            self._stalled = True
            self._fall_back(self._batch + self._queue)
            self._queue = [task for task in self._queue if not task.chooses]

    def _fall_back(self, tasks: list[Task]) -> None:
        model = self.mirror.last_known
        for task in tasks:
            if model and task.chooses and not task.future.done():
                try:
                    task.finish(task.found or fallback(model, task.request, self.mirror.redis_time(), self._rng))
                    self._vitals.fallbacks.add()
                except OptimistError as error:
                    task.finish(error)
                except Exception:
                    logger.exception("Experiment %r: a fallback failed.", self.mirror.name)
                    task.finish(InternalError())

    def _fail(self, batch: list[Task], error: OptimistError) -> None:
        if isinstance(error, UnknownExperimentError):
            self.mirror.clear()
        elif isinstance(error, UnavailableError):
            # Those that queued up meanwhile have waited long enough.
            batch, self._queue = batch + self._queue, []
            self._fall_back(batch)
        self._stalled = False
        for task in batch:
            names_decision = (
                isinstance(error, UnknownExperimentError) and not task.chooses and task.request.unit is None
            )
            task.finish(UnknownDecisionError() if names_decision else error)
