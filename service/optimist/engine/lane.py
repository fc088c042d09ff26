"""Serves one experiment's requests in batches, with no timer.

Whatever arrives during one round trip to Redis forms the next batch, so a lone request waits for nothing,
and under load many requests share one script call and one fsync.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable

import numpy as np

from optimist import limits
from optimist.engine.choosing import Choosing
from optimist.engine.mirror import Mirror
from optimist.engine.rewarding import Rewarding
from optimist.engine.task import Task
from optimist.errors import (
    InternalError,
    InvalidRequestError,
    OptimistError,
    OverloadedError,
    UnavailableError,
    UnknownDecisionError,
    UnknownExperimentError,
)
from optimist.experiment.ask import awaits_shape, shaped_by
from optimist.schema.requests import ChooseRequest
from optimist.store.connection import PATIENCE_S
from optimist.store.frames import MICROSECONDS
from optimist.store.messages import Commit, Reply
from optimist.store.store import Loaded, Store
from optimist.vitals import Vitals

logger = logging.getLogger(__name__)

# A batch scored on a state older than this stands only if no one else has written since.
FRESH_S = 0.05

# Each refusal brings the worker up to date, so only a storm of edits can refuse a batch this often.
MOST_ROUNDS = 20


class Lane:
    def __init__(self, store: Store, name: str, vitals: Vitals, on_gone: Callable[["Lane"], None]) -> None:
        self.mirror = Mirror(store, name)
        self._store, self._vitals, self._on_gone = store, vitals, on_gone
        self._queue: list[Task] = []
        self._runner: asyncio.Task[None] | None = None
        self._rng = np.random.default_rng()
        self._writer = secrets.token_bytes(8)
        self.commits = 0

    def submit(self, task: Task) -> None:
        if len(self._queue) >= limits.QUEUED_REQUESTS:
            task.finish(OverloadedError(f"{limits.QUEUED_REQUESTS:,} requests are waiting. Try again shortly."))
            return
        self._queue.append(task)
        if not self._runner:
            self._runner = asyncio.create_task(self._run())

    async def _run(self) -> None:
        while self._queue:
            batch, self._queue = self._queue[: limits.BATCH_REQUESTS], self._queue[limits.BATCH_REQUESTS :]
            try:
                async with self.mirror.lock:
                    await self._serve(batch)
            except OptimistError as error:
                self._fail(batch, error)
            except Exception:
                logger.exception("Experiment %r: a batch failed.", self.mirror.name)
                self._fail(batch, InternalError())
        self._runner = None
        if not self.mirror.state:
            self._on_gone(self)

    async def _serve(self, tasks: list[Task]) -> None:
        self._vitals.batch_size.observe(len(tasks))
        must_be_current = time.monotonic() - self.mirror.synced_at > FRESH_S
        for _ in range(MOST_ROUNDS):
            state = await self.mirror.ready()
            if awaits_shape(state.model):
                state = await self._fix_shape(tasks)
                tasks = [task for task in tasks if not task.future.done()]
            tasks = await self._commit(state, tasks, must_be_current)
            if not tasks:
                return
            must_be_current = False
        raise UnavailableError("The experiment kept changing under this request. Repeating it is safe.")

    async def _commit(self, state: Loaded, tasks: list[Task], must_be_current: bool) -> list[Task]:
        """One round trip. Returns the tasks that need another.

        Even a refusal waits for the reply, because it may rest on a definition that has since changed.
        """
        choices = [task for task in tasks if type(task.request) is ChooseRequest]
        choosing = Choosing(state, choices, self.mirror.redis_time(), self._rng)
        rewarding = Rewarding(state, [task for task in tasks if type(task.request) is not ChooseRequest])
        self.commits += 1
        commit = Commit(
            writer=self._writer,
            sequence=self.commits,
            deadline=int((self.mirror.redis_time() + 0.9 * PATIENCE_S) * MICROSECONDS),
            revision=state.revision,
            position=state.position,
            must_be_current=must_be_current,
            reward=state.model.definition.config.reward,
            decisions=choosing.records,
            claims=choosing.claims,
            reports=rewarding.reports,
        )
        asked_at = time.monotonic()
        reply = await self._store.commit(self.mirror.name, commit)
        if reply.receipt:
            self._vitals.model_lag.observe(_lag(reply))
            rewarding.settle(reply.receipt)
            tasks = choosing.settle(reply.receipt)
        elif time.monotonic() - asked_at > PATIENCE_S:
            # This process was stalled for so long that an earlier attempt's receipt may have expired.
            raise UnavailableError("Redis did not confirm the request in time. Repeating it is safe.")
        self.mirror.absorb(reply.tail, asked_at)
        return tasks

    async def _fix_shape(self, tasks: list[Task]) -> Loaded:
        """Let the first acceptable request that involves features fix which ones the experiment has."""
        state = await self.mirror.current()
        for task in tasks:
            while type(task.request) is ChooseRequest and awaits_shape(state.model):
                try:
                    shaped = shaped_by(state.model.definition, task.request)
                except InvalidRequestError as error:
                    task.finish(error)
                    break
                if not shaped:
                    break
                await self._store.define(self.mirror.name, shaped, state.revision, state.position)
                state = await self.mirror.current()
        return state

    def _fail(self, batch: list[Task], error: OptimistError) -> None:
        if isinstance(error, UnknownExperimentError):
            self.mirror.state = None
        elif isinstance(error, UnavailableError):
            # Those that queued up meanwhile have waited long enough.
            batch, self._queue = batch + self._queue, []
        for task in batch:
            names_decision = isinstance(error, UnknownExperimentError) and type(task.request) is not ChooseRequest
            task.finish(UnknownDecisionError() if names_decision else error)


def _lag(reply: Reply) -> float:
    """The age of the oldest frame that the batch was scored without."""
    frames = reply.tail.frames
    if not frames or (reply.receipt and frames[0][0] == reply.receipt.at):
        return 0.0
    return max(reply.tail.now - frames[0][0], 0) / MICROSECONDS
