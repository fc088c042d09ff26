"""One worker's way in to every experiment."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from optimist.engine.lane import Lane
from optimist.engine.task import Task
from optimist.errors import OptimistError, UnavailableError, UnknownDecisionError, UnknownExperimentError
from optimist.schema.answers import Decision, Outcome
from optimist.schema.requests import ChooseRequest, ExposeRequest
from optimist.store.ids import experiment_of
from optimist.store.store import Loaded, Store
from optimist.vitals import Vitals


class Engine:
    """`choose` and `report` queue a request at once, so that a caller can send many before awaiting any."""

    def __init__(self, store: Store, vitals: Vitals, deadline: float) -> None:
        """`deadline` is the seconds that a choice waits for Redis before it falls back."""
        self.store = store
        self.lanes: dict[str, Lane] = {}
        self.has_loaded = False  # every experiment, at least once
        self._vitals, self._deadline = vitals, deadline
        self._new_future = asyncio.get_running_loop().create_future

    def choose(self, request: ChooseRequest) -> asyncio.Future[Decision | OptimistError]:
        task = Task(request, self._new_future(), True)
        self._lane(request.experiment).submit(task)
        return task.future

    def report(self, request: ExposeRequest) -> asyncio.Future[Outcome | OptimistError]:
        """Reward or expose a decision."""
        task = Task(request, self._new_future(), False)
        try:
            name = experiment_of(request.decision_id) if request.decision_id else request.experiment
            if not name or request.experiment not in (None, name):
                raise UnknownDecisionError(f"decision_id: it is not a decision of {request.experiment!r}.")
        except UnknownDecisionError as error:
            task.finish(error)
        else:
            self._lane(name).submit(task)
        return task.future

    async def names(self) -> list[str]:
        """Every experiment or, if Redis does not say in good time, those that this worker knows."""
        with suppress(TimeoutError, UnavailableError):
            return await asyncio.wait_for(self.store.names(), self._deadline / 4)
        return sorted(self.lanes)

    @asynccontextmanager
    async def current(self, name: str) -> AsyncIterator[Loaded]:
        """An experiment with every acknowledged write, held still. Its requests wait, so be brief."""
        lane = self._lane(name)
        try:
            async with lane.mirror.lock:
                yield await lane.mirror.current()
        except UnknownExperimentError:
            lane.mirror.clear()
            raise
        finally:
            if not lane.mirror.last_known:
                self.forget(lane)

    def now(self, name: str) -> float:
        """The time on the clock of an experiment that is being held."""
        return self._lane(name).mirror.redis_time()

    def forget(self, lane: Lane) -> None:
        """Drop a lane that holds no experiment, so that unknown names cost no memory."""
        if self.lanes.get(lane.mirror.name) is lane:
            del self.lanes[lane.mirror.name]

    def _lane(self, name: str) -> Lane:
        lane = self.lanes.get(name)
        if lane is None:
            lane = self.lanes[name] = Lane(self.store, name, self._vitals, self._deadline, self.forget)
        return lane
