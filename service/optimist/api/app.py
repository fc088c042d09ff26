"""Assembles one worker's application."""

import asyncio
import gc
import multiprocessing
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI

from optimist.api import failures
from optimist.api.access import Access
from optimist.api.documentation import DESCRIPTION, KEYS
from optimist.api.middleware import Front
from optimist.api.routes import console, decisions, evidence, experiments, monitoring
from optimist.engine.engine import Engine
from optimist.management.housekeeping import Housekeeper
from optimist.metrics import Vitals
from optimist.settings import Settings, listed_keys
from optimist.store.connection.router import Link
from optimist.store.store import Store


@dataclass(frozen=True)
class Worker:
    """Builds the application when called. It is pickled to each worker process."""

    settings: Settings  # with a Redis URL
    runtime: Path  # a folder that the replica's workers share

    def __call__(self) -> Front:
        vitals = Vitals.of_this_worker(self.runtime)

        @asynccontextmanager
        async def lifespan(app: FastAPI) -> AsyncIterator[None]:
            assert self.settings.redis_url
            async with Link(self.settings.redis_url.get_secret_value()) as link:
                await link.probe()
                deadline, seed = self.settings.deadline_ms / 1000, self.settings.seed
                front.engine = app.state.engine = Engine(Store(link), vitals, deadline, seed)
                chores = [asyncio.create_task(Housekeeper(front.engine).run()), asyncio.create_task(link.watch())]
                _stop_with_parent()
                _calm_collector()
                yield
                for chore in chores:
                    chore.cancel()
                await asyncio.wait(chores)

        app = FastAPI(
            title="Optimist",
            version=version("optimist"),
            description=DESCRIPTION,
            lifespan=lifespan,
            redoc_url=None,
            redirect_slashes=False,
            exception_handlers=failures.HANDLERS,
            generate_unique_id_function=lambda route: route.name,
        )
        keys = KEYS if listed_keys(self.settings.admin_key) else []
        app.state.runtime = self.runtime
        app.include_router(decisions.documented(), dependencies=keys)
        app.include_router(experiments.router, dependencies=keys)
        app.include_router(experiments.unit_router, dependencies=keys)
        app.include_router(evidence.router, dependencies=keys)
        app.include_router(console.router)
        app.include_router(monitoring.guarded, dependencies=keys)
        app.include_router(monitoring.probes)
        front = Front(app, Access(self.settings), vitals)
        return front


def _stop_with_parent() -> None:
    """A worker that outlived a killed supervisor would keep the port from the next one."""
    if parent := multiprocessing.parent_process():
        loop = asyncio.get_running_loop()

        def stop() -> None:
            loop.remove_reader(parent.sentinel)
            signal.raise_signal(signal.SIGTERM)

        loop.add_reader(parent.sentinel, stop)


def _calm_collector() -> None:
    """Requests leave few cycles, so look for them rarely, and never among the objects made at start-up."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)
