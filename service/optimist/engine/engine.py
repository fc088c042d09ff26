"""The entry point for every experiment's requests and reads."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby, islice
from operator import itemgetter
from time import monotonic

import numpy as np

from optimist.engine import answer_size, background
from optimist.engine.group_commit import GroupCommit
from optimist.engine.queue import ExperimentQueue, QueueContext
from optimist.engine.tasks import NEVER_LEAVES, Caller, ChoiceTask, Deliver, RewardTask, together
from optimist.engine.timers import Clock, Timers
from optimist.errors import OptimistError, UnavailableError, UnknownDecisionError
from optimist.metrics import ReplicaMetrics
from optimist.models.model import Model
from optimist.schema.requests import ChooseRequest, ExposeRequest
from optimist.store.digest import Digest
from optimist.store.ids import experiment_of
from optimist.store.state import State
from optimist.store.store import Store


class Engine:
    """Routes each request to its experiment's queue.

    A request is queued at once. Its result, which is an answer or an `OptimistError`, is delivered later.
    """

    def __init__(self, store: Store, metrics: ReplicaMetrics, deadline_s: float, seed: int | None) -> None:
        """`deadline_s` is how long a choice waits for Redis before it falls back."""
        self.store, self._deadline_s, self._seed = store, deadline_s, seed
        self.queues: dict[str, ExperimentQueue] = {}
        self.digests: dict[str, Digest] = {}  # kept by `management.digests`
        self.has_loaded = False  # every experiment, at least once
        self._context = QueueContext(
            store, metrics, Timers(Clock()), deadline_s, GroupCommit(store).add, self.forget, self.digests
        )

    def choose(self, request: ChooseRequest, deliver: Deliver, caller: Caller = NEVER_LEAVES) -> None:
        """Queue a choice. It is dropped if its caller leaves first, since nobody would see it."""
        self._queue(request["experiment"]).submit([ChoiceTask(request, deliver, monotonic(), caller)])

    def choose_all(self, requests: list[ChooseRequest], deliver: Deliver, caller: Caller = NEVER_LEAVES) -> None:
        """Queue choices, whose results are delivered as one list. If that would be too large, all are refused."""
        if answer_size.surely_fits(requests):
            self._submit_choices(requests, deliver, caller)
        else:
            background.start(self._choose_if_answer_fits(requests, deliver, caller))

    def reward(self, request: ExposeRequest, deliver: Deliver, caller: Caller = NEVER_LEAVES) -> None:
        """Queue a reward or an exposure. It counts even if its caller leaves."""
        self._submit_reward(RewardTask(request, deliver, monotonic(), caller))

    def reward_all(self, requests: list[ExposeRequest], deliver: Deliver, caller: Caller = NEVER_LEAVES) -> None:
        """Queue rewards or exposures, whose results are delivered as one list."""
        for task in together(RewardTask, requests, deliver, caller):
            self._submit_reward(task)

    async def names(self) -> list[str]:
        """Return every experiment or, if Redis does not say in good time, those that this worker knows."""
        with suppress(TimeoutError, UnavailableError):
            return await asyncio.wait_for(self.store.registry.names(), self._deadline_s / 4)
        return sorted(self.queues.keys() | self.digests.keys())

    async def current(self, name: str) -> State:
        """Return an experiment whose model has every acknowledged write. It may change at the next `await`."""
        return (await self.synced(name)).exact()

    async def read[Result](self, name: str, reader: Callable[[State], Result], *, exact: bool = True) -> Result:
        """Call a function on an experiment's state: on a thread if the model is large, so that others go on."""
        queue = self._queue(name)
        try:
            return await queue.cache.read(lambda state: reader(state.exact() if exact else state))
        finally:
            self._forget_if_empty(queue)

    async def synced(self, name: str, since: float | None = None) -> State:
        """Return this worker's own state of an experiment, in which the latest frames may be waiting.

        It has every write that is acknowledged by now or, which may spare a call to Redis, by `since`.
        """
        queue = self._queue(name)
        try:
            return await queue.cache.synced(since)
        finally:
            self._forget_if_empty(queue)

    def last_known(self, name: str) -> Model | None:
        """Return this worker's model of an experiment, however old, or else one with only its definition."""
        model = queue.cache.last_known if (queue := self.queues.get(name)) else None
        return model or (digest.blank_model() if (digest := self.digests.get(name)) else None)

    def now(self, name: str) -> float:
        """Return the time on the clock of an experiment that has just been read. Any thread may ask."""
        return queue.cache.redis_time() if (queue := self.queues.get(name)) else time.time()

    def forget(self, queue: ExperimentQueue) -> None:
        """Drop a queue, so that unknown names and idle experiments cost no memory."""
        if self.queues.get(queue.name) is queue:
            del self.queues[queue.name]

    def _forget_if_empty(self, queue: ExperimentQueue) -> None:
        if not queue.cache.last_known:
            self.forget(queue)

    async def _choose_if_answer_fits(self, requests: list[ChooseRequest], deliver: Deliver, caller: Caller) -> None:
        names = {request["experiment"] for request in requests}
        if unloaded := [name for name in names if name not in self.queues or not self.queues[name].cache.last_known]:
            with suppress(TimeoutError):  # a failure to load is reported by the experiment's own queue
                await asyncio.wait_for(
                    asyncio.gather(*map(self.synced, unloaded), return_exceptions=True), self._deadline_s
                )
        try:
            answer_size.check(
                requests, {name: self.queues[name].cache.last_known for name in names & self.queues.keys()}
            )
        except OptimistError as error:
            deliver(error)
        else:
            self._submit_choices(requests, deliver, caller)

    def _submit_choices(self, requests: list[ChooseRequest], deliver: Deliver, caller: Caller) -> None:
        tasks = iter(together(ChoiceTask, requests, deliver, caller))
        for name, run in groupby(map(itemgetter("experiment"), requests)):
            self._queue(name).submit(list(islice(tasks, len(list(run)))))

    def _submit_reward(self, task: RewardTask) -> None:
        request = task.request
        try:
            name = experiment_of(request.decision_id) if request.decision_id else request.experiment
            if not name or request.experiment not in (None, name):
                raise UnknownDecisionError(f"decision_id: it is not a decision of {request.experiment!r}.")
        except UnknownDecisionError as error:
            task.finish(error)
        else:
            self._queue(name).submit([task])

    def _queue(self, name: str) -> ExperimentQueue:
        queue = self.queues.get(name)
        if queue is None:
            rng = np.random.default_rng(None if self._seed is None else [self._seed, *name.encode()])
            queue = self.queues[name] = ExperimentQueue(name, self._context, rng)
        return queue
