"""Visits every experiment, busy or idle: to save snapshots, free what has expired, and keep a model to fall back on.

Every worker runs this. The sweep script gives each snapshot to one of them.
"""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass

from optimist.engine.engine import Engine
from optimist.errors import OptimistError, UnavailableError, UnknownExperimentError
from optimist.models.model import LAG_S

logger = logging.getLogger(__name__)

TICK_S = 0.25
VISITS_A_SECOND = 100  # at most, on account of traffic
RETRY_S = 10.0


@dataclass(slots=True)
class _Visit:
    stamp: bytes  # the experiment's entry in the registry, which changes with its definition
    due: float = 0.0
    commits: int = 0  # by this worker, when it last looked


class Housekeeper:
    """The background task that sweeps each experiment and saves its snapshots."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._visits: dict[str, _Visit] = {}

    async def run(self) -> None:
        """Visit the experiments that are due, for ever."""
        while True:
            with suppress(UnavailableError):
                await self._tick()
                self._engine.has_loaded |= all(visit.due for visit in self._visits.values())
            await asyncio.sleep(TICK_S)

    async def _tick(self) -> None:
        engine, known = self._engine, self._visits
        self._visits = {
            name: known[name] if name in known and known[name].stamp == stamp else _Visit(stamp)
            for name, stamp in (await engine.store.registry.stamps()).items()
        }
        for name in known.keys() - self._visits.keys():
            if queue := engine.queues.get(name):
                engine.forget(queue)
        soon = 1 + len(self._visits) / VISITS_A_SECOND
        failing = set()  # nodes of a Cluster, which must not hold up the experiments on the others
        # The longest due go first, so one that Redis keeps failing holds up no other.
        for name, visit in sorted(self._visits.items(), key=lambda item: item[1].due):
            # An idle experiment is visited rarely, so new traffic brings its visit forward.
            if (queue := engine.queues.get(name)) and queue.commits != visit.commits:
                visit.commits, visit.due = queue.commits, min(visit.due, time.monotonic() + soon)
            if visit.due <= time.monotonic() and engine.store.node_of(name) not in failing:
                try:
                    visit.due = await self._visit(name) + time.monotonic()
                except UnavailableError:
                    visit.due = time.monotonic()
                    failing.add(engine.store.node_of(name))

    async def _visit(self, name: str) -> float:
        """Sweep one experiment, and return the seconds until its next visit."""
        store, wait = self._engine.store, 0.0
        try:
            while not wait:
                snapshot_due, wait = await store.sweep(name)
                state = await self._engine.synced(name)
                if snapshot_due:
                    await store.save(state)
                    wait = 0.0 if state.folded == state.position else LAG_S  # more can be trimmed now, or saved soon
        except UnavailableError:
            raise
        except UnknownExperimentError:
            pass
        except OptimistError as error:
            logger.error("%s", error)
        except Exception:
            logger.exception("Experiment %r: housekeeping failed.", name)
        return wait or RETRY_S
