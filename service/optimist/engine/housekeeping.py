"""Saves snapshots and frees what has expired, in every experiment, busy or idle.

Every worker runs this. The sweep script gives each snapshot to one of them.
"""

import asyncio
import logging
import time
from contextlib import suppress

from optimist.engine.engine import Engine
from optimist.errors import OptimistError, UnavailableError, UnknownExperimentError

logger = logging.getLogger(__name__)

TICK_S = 0.5
RETRY_S = 10.0


class Housekeeper:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._due: dict[str, float] = {}
        self._commits: dict[str, int] = {}  # of each lane, at its last visit

    async def run(self) -> None:
        while True:
            await asyncio.sleep(TICK_S)
            with suppress(UnavailableError):
                await self._tick()

    async def _tick(self) -> None:
        engine = self._engine
        names = await engine.store.names()
        self._due = {name: self._due.get(name, 0.0) for name in names}
        self._commits = {name: self._commits.get(name, 0) for name in names}
        for name in engine.lanes.keys() - self._due.keys():
            if lane := engine.lanes.get(name):
                engine.forget(lane)
        for name in names:
            commits = lane.commits if (lane := engine.lanes.get(name)) else 0
            # An idle experiment is visited rarely, so new traffic brings its visit forward.
            if commits != self._commits[name]:
                self._commits[name], self._due[name] = commits, min(self._due[name], time.monotonic() + 1)
            if self._due[name] <= time.monotonic():
                self._due[name] = time.monotonic() + await self._visit(name)

    async def _visit(self, name: str) -> float:
        """Returns the seconds until the next visit."""
        store = self._engine.store
        try:
            while True:
                snapshot_due, wait = await store.sweep(name)
                if snapshot_due:
                    async with self._engine.current(name) as state:
                        saving = store.save(name, state)
                    await saving
                elif wait:
                    return wait
        except UnavailableError:
            raise
        except UnknownExperimentError:
            pass
        except OptimistError as error:
            logger.error("%s", error)
        except Exception:
            logger.exception("Experiment %r: housekeeping failed.", name)
        return RETRY_S
