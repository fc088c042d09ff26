"""One worker's way in to every experiment."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby, islice
from operator import itemgetter
from time import monotonic
from typing import Any

import numpy as np

from optimist.engine.group_commit import Dispatcher
from optimist.engine.queue import Lane, Shared
from optimist.engine.tasks import Deliver, Task, together
from optimist.engine.timers import Alarms
from optimist.errors import UnavailableError, UnknownDecisionError
from optimist.metrics import Vitals
from optimist.schema.requests import ChooseRequest, ExposeRequest
from optimist.store.ids import experiment_of
from optimist.store.state import State
from optimist.store.store import Store


class Engine:
    """A request is queued at once. Its result, which is an answer or an `OptimistError`, is delivered later."""

    def __init__(self, store: Store, vitals: Vitals, deadline: float, seed: int | None) -> None:
        """`deadline` is the seconds that a choice waits for Redis before it falls back."""
        self.store, self._deadline, self._seed = store, deadline, seed
        self.lanes: dict[str, Lane] = {}
        self.has_loaded = False  # every experiment, at least once
        self._shared = Shared(store, vitals, Alarms(), deadline, Dispatcher(store).call, self.forget)

    def choose(self, request: ChooseRequest, deliver: Deliver) -> None:
        self._lane(request["experiment"]).submit([Task(request, True, deliver, monotonic())])

    def choose_all(self, requests: list[ChooseRequest], deliver: Callable[[list[Any]], object]) -> None:
        tasks = iter(together(requests, True, deliver))
        for name, run in groupby(map(itemgetter("experiment"), requests)):
            self._lane(name).submit(list(islice(tasks, len(list(run)))))

    def reward(self, request: ExposeRequest, deliver: Deliver) -> None:
        """Reward or expose a decision."""
        self._submit_reward(Task(request, False, deliver, monotonic()))

    def reward_all(self, requests: list[ExposeRequest], deliver: Callable[[list[Any]], object]) -> None:
        for task in together(requests, False, deliver):
            self._submit_reward(task)

    async def names(self) -> list[str]:
        """Every experiment or, if Redis does not say in good time, those that this worker knows."""
        with suppress(TimeoutError, UnavailableError):
            return await asyncio.wait_for(self.store.registry.names(), self._deadline / 4)
        return sorted(self.lanes)

    async def current(self, name: str) -> State:
        """An experiment with every acknowledged write. It moves on at the caller's next `await`."""
        lane = self._lane(name)
        try:
            return await lane.mirror.current()
        finally:
            if not lane.mirror.last_known:
                self.forget(lane)

    def now(self, name: str) -> float:
        """The time on the clock of an experiment that has just been read."""
        return self._lane(name).mirror.redis_time()

    def forget(self, lane: Lane) -> None:
        """Drop a lane that holds no experiment, so that unknown names cost no memory."""
        if self.lanes.get(lane.name) is lane:
            del self.lanes[lane.name]

    def _submit_reward(self, task: Task) -> None:
        request = task.request
        try:
            name = experiment_of(request.decision_id) if request.decision_id else request.experiment
            if not name or request.experiment not in (None, name):
                raise UnknownDecisionError(f"decision_id: it is not a decision of {request.experiment!r}.")
        except UnknownDecisionError as error:
            task.finish(error)
        else:
            self._lane(name).submit([task])

    def _lane(self, name: str) -> Lane:
        lane = self.lanes.get(name)
        if lane is None:
            rng = np.random.default_rng(None if self._seed is None else [self._seed, *name.encode()])
            lane = self.lanes[name] = Lane(name, self._shared, rng)
        return lane
