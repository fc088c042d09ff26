"""Visits every experiment: to save snapshots, free what has expired, and keep something to fall back on.

Every worker runs this. The sweep script gives each snapshot to one of them. A worker holds the models of the
experiments that are in use, and only a digest of the rest.
"""

import asyncio
import logging
import math
import random
import time
from contextlib import suppress
from dataclasses import dataclass

from optimist.engine.engine import Engine
from optimist.errors import OptimistError, UnavailableError, UnknownExperimentError, UnreadableError
from optimist.management import automation, digests
from optimist.models.model import LAG_S
from optimist.store.digest import Progress

logger = logging.getLogger(__name__)

TICK_S = 0.25
SURVEYED_A_SECOND = 1_000  # experiments. With more, a tick takes longer
VISITS_A_SECOND = 20  # at most, on account of traffic, and as many again to idle experiments
VISITING_S, STARTING_S = 1.0, 0.25  # in one tick, and while `/servingz` waits for its end
TURN_S = 0.002  # of folding, before requests get a turn
RETRY_S = 10.0
AUTOMATION_S = 1.0  # between two looks at whether an automatic action is due, at least
IDLE_S = 300.0  # without traffic, after which a model is unloaded


@dataclass(slots=True)
class _Visit:
    progress: Progress | None = None  # as last surveyed
    due: float = 0.0
    active_at: float = -math.inf  # when it was last seen to have traffic
    head: int = 0  # at the last visit
    automation_due: float = 0.0  # even without traffic


class Housekeeper:
    """The background task that sweeps each experiment, and saves its snapshots and digests."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._visits: dict[str, _Visit] = {}
        self._latest: set[str] = set()
        self._surveyed_at = 0.0

    async def run(self) -> None:
        """Visit the experiments that are due, for ever."""
        while True:
            is_done = True
            with suppress(UnavailableError):
                await self.survey()
                is_done = await self._visit_due()
                self._engine.has_loaded |= all(visit.due for visit in self._visits.values())
            await asyncio.sleep(TICK_S + len(self._visits) / SURVEYED_A_SECOND if is_done else 0)

    @property
    def _round_s(self) -> float:
        """How long it takes to visit every experiment once."""
        return len(self._visits) / VISITS_A_SECOND

    async def survey(self) -> None:
        """Find out which experiments there are, and bring forward the visits of those that have changed."""
        engine, known = self._engine, self._visits
        self._visits = {name: known.get(name) or _Visit() for name in await engine.store.registry.names()}
        for name in known.keys() - self._visits.keys():
            engine.digests.pop(name, None)
            if queue := engine.queues.get(name):
                engine.forget(queue)
        self._surveyed_at = time.monotonic()
        found, now = await engine.store.survey(self._visits), time.monotonic()
        self._latest = digests.latest(found, digests.ALWAYS_LOADED)
        # Visits take time, so a new experiment gets something to fall back on before any is visited.
        new = {name for name in found if not self._visits[name].progress}
        await digests.fetch(engine, new - self._latest)
        stood_in = await digests.stand_in(engine, new - engine.digests.keys() - engine.queues.keys())
        for name, progress in found.items():
            visit, digest = self._visits[name], engine.digests.get(name)
            if not visit.progress and digest and digest.revision == progress.revision:
                visit.due, visit.head = now + random.random() * self._round_s, progress.head
            elif name in stood_in:
                visit.due = now  # after those that have nothing to fall back on
            elif not visit.progress or (
                visit.progress.revision != progress.revision and self._is_urgent(name, progress)
            ):
                visit.due = 0.0
            elif visit.progress.head != progress.head:
                visit.due, visit.active_at = min(visit.due, now + 1 + self._round_s), now
            visit.progress = progress
        await self._fold_overdue(found)

    def _is_urgent(self, name: str, progress: Progress) -> bool:
        """Say whether a new definition needs a visit at once: this worker lacks it, or it may have to act on it."""
        state = queue.cache.state if (queue := self._engine.queues.get(name)) else None
        return not state or state.revision != progress.revision or automation.is_pending(state.model.definition)

    async def _fold_overdue(self, found: dict[str, Progress]) -> None:
        """Fold the frames that have waited long enough, in the models whose traffic has paused."""
        turn_began = time.monotonic()
        for name, queue in list(self._engine.queues.items()):
            if progress := found.get(name):
                with suppress(UnreadableError):  # it has been logged, and the next request reloads the model
                    queue.cache.confirm(progress.head, self._surveyed_at)
            if time.monotonic() > turn_began + TURN_S:
                await asyncio.sleep(0)
                turn_began = time.monotonic()

    async def _visit_due(self) -> bool:
        """Visit the experiments that are due, and say whether there was time for all."""
        store, started = self._engine.store, time.monotonic()
        due = sorted((visit.due, name) for name, visit in self._visits.items() if visit.due <= started)
        if not self._engine.has_loaded:  # `/servingz` waits only for those without a fallback, and for the latest
            due = [(at, name) for at, name in due if not at or name in self._latest]
        failing: set[str] = set()  # nodes of a Cluster, which must not hold up the experiments on the others
        for _, name in due:
            if not failing and time.monotonic() > started + (VISITING_S if self._engine.has_loaded else STARTING_S):
                return False
            if store.node_of(name) not in failing:
                try:
                    self._visits[name].due = max(await self._visit(name), self._round_s) + time.monotonic()
                except UnavailableError:
                    self._visits[name].due = time.monotonic()  # behind the others, so that it holds up none
                    failing.add(store.node_of(name))
        return True

    async def _visit(self, name: str) -> float:
        """Look after one experiment, and return the seconds until its next visit."""
        try:
            wait = await self._sweep(name)
            if await self._is_automated(name):
                await self._automate(name, self._visits[name])
                wait = min(wait, AUTOMATION_S)
            await self._keep_current(name, self._visits[name])
        except UnavailableError:
            raise
        except UnknownExperimentError:
            pass
        except OptimistError as error:
            self._engine.digests.pop(name, None)
            logger.error("%s", error)
        except Exception:
            logger.exception("Experiment %r: housekeeping failed.", name)
        else:
            return wait
        return RETRY_S

    async def _sweep(self, name: str) -> float:
        engine, wait = self._engine, 0.0
        while not wait:
            snapshot_due, wait = await engine.store.sweep(name)
            if snapshot_due:
                snapshot, head = await engine.read(name, lambda state: (state.snapshot(), state.position), exact=False)
                await engine.store.save(name, snapshot)
                wait = 0.0 if snapshot.position == head else LAG_S  # more can be trimmed now, or saved soon
        return wait

    async def _is_automated(self, name: str) -> bool:
        progress, digest = self._visits[name].progress, self._engine.digests.get(name)
        if progress and digest and digest.revision == progress.revision:
            return digest.is_automated
        return automation.is_pending((await self._engine.synced(name, self._surveyed_at)).model.definition)

    async def _automate(self, name: str, visit: _Visit) -> None:
        if not visit.progress or visit.progress.head != visit.head or time.monotonic() >= visit.automation_due:
            visit.automation_due = await automation.act(self._engine, name) + time.monotonic()

    async def _keep_current(self, name: str, visit: _Visit) -> None:
        """Bring the model of an experiment that is in use up to date, and the digest of one that is not."""
        engine, progress, digest = self._engine, visit.progress, self._engine.digests.get(name)
        has_traffic = time.monotonic() - visit.active_at < IDLE_S
        is_in_use = has_traffic or name in self._latest or not progress
        is_in_use |= bool(digest and digest.is_automated)
        if is_in_use:
            await engine.synced(name, self._surveyed_at)
        if not progress:
            return
        is_resting, visit.head = progress.head == visit.head, progress.head
        if is_resting or not (has_traffic or (digest and digest.revision == progress.revision)):
            await digests.keep_stored(engine, name, progress)
        if not is_in_use and (queue := engine.queues.get(name)) and not queue.is_busy:
            engine.forget(queue)
