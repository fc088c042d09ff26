"""Serves one experiment's requests in batches, one at a time, with no timer.

Whatever arrives during one round trip to Redis forms the next batch, so a lone request waits for nothing,
and under load many requests share one script call.
"""

import logging
import math
import secrets
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from time import monotonic

import numpy as np

from optimist import limits
from optimist.decisions.fallback import fallback
from optimist.decisions.request import awaits_shape, shaped_by
from optimist.engine.batch import Batch
from optimist.engine.cache import Mirror
from optimist.engine.deadline import Patience
from optimist.engine.prefetch import Stock
from optimist.engine.tasks import Task
from optimist.engine.timers import Alarms
from optimist.errors import (
    InternalError,
    InvalidRequestError,
    OptimistError,
    OverloadedError,
    UnavailableError,
    UnknownDecisionError,
    UnknownExperimentError,
    UnreadableError,
)
from optimist.metrics import Vitals
from optimist.store.messages import Commit, Reply
from optimist.store.store import Store

logger = logging.getLogger(__name__)

# A batch is sized to take about this long, so that a heavy experiment leaves the others their turns.
TURN_S = 0.02

# A batch of this many gains little from waiting for more.
CROWD = 128

# With more than this much work waiting, an experiment sheds new requests.
BACKLOG_S = 2.0

# A batch scored on a state older than this stands only if no one else has written since.
FRESH_S = 0.05

# Each refusal brings the worker up to date, so only a storm of edits can refuse a request this often.
MOST_ROUNDS = 20


@dataclass(frozen=True, slots=True)
class Shared:
    """What the lanes of one worker have in common."""

    store: Store
    vitals: Vitals
    alarms: Alarms  # for falling back
    deadline: float  # the seconds that a choice may wait for Redis
    on_waiting: Callable[["Lane"], None]  # asks for a turn
    on_gone: Callable[["Lane"], None]  # the lane is idle, and holds no experiment


class Lane:
    """A turn is `take`, `get_ready` if need be, `score`, `commit` and `land`. At any point it may `fail`."""

    def __init__(self, name: str, shared: Shared, rng: np.random.Generator) -> None:
        self.name, self.mirror, self._shared = name, Mirror(shared.store, name), shared
        self.commits = 0
        self._id = secrets.token_bytes(8)
        self._stock = Stock(rng)
        self._patience = Patience(shared.alarms, shared.deadline, self._stall, self._dismiss)
        self._queue: list[Task] = []
        self._taken: list[Task] = []
        self._batch: Batch | None = None
        self._is_busy = False  # having a turn, or waiting for one
        self._is_stalled = False
        self._cost = TURN_S / 16  # seconds of work for one request, as last measured
        self._scoring_took = 0.0

    @property
    def is_crowded(self) -> bool:
        return len(self._queue) >= CROWD

    def submit(self, tasks: list[Task]) -> None:
        """They are all to choose, or all to reward."""
        waiting = len(self._queue)
        if self._is_stalled and tasks[0].chooses:
            self._fall_back(tasks)  # the batch that is under way will find out when Redis is back
        elif waiting >= limits.BATCH_REQUESTS and (
            waiting + len(tasks) > limits.QUEUED_REQUESTS or waiting * self._cost > BACKLOG_S
        ):
            error = OverloadedError(f"{waiting:,} requests are waiting for this experiment. Try again shortly.")
            for task in tasks:
                task.finish(error)
        else:
            self._queue += tasks
            if not self._is_busy:
                self._is_busy = True
                self._shared.on_waiting(self)

    def take(self) -> bool:
        """Take the next batch off the queue. Returns whether it can be scored without asking Redis first."""
        size = min(int(TURN_S / self._cost) or 1, limits.BATCH_REQUESTS)
        self._taken = taken = self._queue[:size]
        # Each rank is a decision, with its own work and record.
        if len(taken) > 1 and any(ranks := [task.chooses and task.request.get("top") for task in taken]):
            del taken[1 + bisect_left(list(accumulate(count or 1 for count in ranks)), size) :]
        del self._queue[: len(taken)]
        self._patience.begin_turn(is_retry=bool(taken and taken[0].rounds))
        self._shared.vitals.batch_size.observe(len(taken))
        state = self.mirror.state
        return bool(state and not self.mirror.is_behind and not awaits_shape(state.model))

    async def get_ready(self) -> None:
        """Catch up with the log, and let the first acceptable request fix which features the experiment has."""
        self._patience.begin_trip()
        state = await self.mirror.ready()
        if awaits_shape(state.model):
            state = await self.mirror.current()
        for task in self._taken:
            try:
                while task.chooses and (shaped := shaped_by(state.model, task.request)):
                    self._patience.begin_trip()
                    await self._shared.store.define(self.name, shaped, state.revision, state.position)
                    state = await self.mirror.current()
            except InvalidRequestError as error:
                task.finish(error)
        self._taken = [task for task in self._taken if task.result is None]

    def score(self) -> None:
        started, mirror, taken = monotonic(), self.mirror, self._taken
        assert mirror.state
        must_be_current = started - mirror.synced_at > FRESH_S and not (taken and taken[0].rounds)
        self._batch = Batch(mirror.state, taken, mirror.redis_time(), self._stock, must_be_current)
        self._scoring_took = monotonic() - started

    def commit(self) -> Commit:
        """What to send to Redis, at once."""
        assert self._batch
        self.commits += 1
        self._patience.begin_trip()
        # Redis has a little less time to start than to answer, so that it records no fallback.
        return self._batch.commit(self._id, self.commits, self.mirror.redis_time(), 0.75 * self._shared.deadline)

    def land(self, reply: Reply) -> None:
        """The answers go out first, so callers get on while the reply is folded."""
        started, batch = monotonic(), self._batch
        assert batch
        self._is_stalled = False
        again = batch.settle(reply)
        if reply.receipt:
            self._shared.vitals.model_lag.observe(reply.lag())
        self.mirror.absorb(batch.state, batch.position, reply.tail, batch.sent_at)
        if again:
            self._retry(again)
        work = self._scoring_took + monotonic() - started
        self._cost = max(work / (len(self._taken) or 1), self._cost / 4)
        self._end_turn()

    def fail(self, cause: Exception) -> None:
        tasks, error, self._is_stalled = self._taken, self._reported(cause), False
        is_gone = isinstance(error, UnknownExperimentError)
        if is_gone:
            if self._batch and self._batch.state is self.mirror.state:  # or else it may have been created anew
                self.mirror.clear()
        elif isinstance(error, UnreadableError):
            self.mirror.state = None  # so that it joins no flight until it can be loaded
        elif isinstance(error, UnavailableError):
            # Those that queued up meanwhile have waited long enough.
            tasks, self._queue = tasks + self._queue, []
            self._fall_back(tasks)
        for task in tasks:
            names_decision = not task.chooses and task.request.unit is None
            task.finish(UnknownDecisionError() if is_gone and names_decision else error)
        self._end_turn()

    def _retry(self, tasks: list[Task]) -> None:
        for task in tasks:
            task.rounds += 1
            if task.rounds == MOST_ROUNDS:
                self._fall_back([task])
                task.finish(UnavailableError("The experiment kept changing under this request. Repeating it is safe."))
        self._queue[:0] = [task for task in tasks if task.result is None]

    def _end_turn(self) -> None:
        shared = self._shared
        self._taken, self._batch, self._is_busy = [], None, bool(self._queue)
        self._patience.end_turn(is_last=not self._is_busy)
        if self._is_busy:
            shared.on_waiting(self)
        elif not self.mirror.last_known:
            shared.on_gone(self)

    def _stall(self) -> None:
        if self.mirror.last_known:
            self._is_stalled = True
            self._dismiss(math.inf)

    def _dismiss(self, arrival: float) -> None:
        """Answer the choices that had arrived by then."""
        overdue = [task for task in self._taken + self._queue if task.chooses and task.arrived <= arrival]
        self._fall_back(overdue)
        error = UnavailableError("Redis did not answer in time, and this replica has yet to load the experiment.")
        for task in overdue:
            task.finish(error)
        self._queue = [task for task in self._queue if task.result is None]

    def _fall_back(self, tasks: list[Task]) -> None:
        model = self.mirror.last_known
        for task in tasks:
            if model and task.chooses and task.result is None:
                try:
                    task.finish(task.found or fallback(model, task.request, self.mirror.redis_time(), self._stock.rng))
                    self._shared.vitals.fallbacks.add()
                except Exception as cause:
                    task.finish(self._reported(cause))

    def _reported(self, cause: Exception) -> OptimistError:
        if isinstance(cause, OptimistError):
            return cause
        logger.error("Experiment %r: a request failed.", self.name, exc_info=cause)
        return InternalError()
