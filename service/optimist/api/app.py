"""Assembles one worker's application."""

import asyncio
import gc
import multiprocessing
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from fastapi import FastAPI

from optimist.api import failures
from optimist.api.access import Access
from optimist.api.documentation import DESCRIPTION, KEYS
from optimist.api.middleware import Middleware
from optimist.api.routes import console, decisions, experiments, monitoring, results
from optimist.engine.engine import Engine
from optimist.management import capacity
from optimist.management.housekeeping import Housekeeper
from optimist.metrics import ReplicaMetrics
from optimist.settings import Settings, listed_keys
from optimist.store.connection.disk import NOTICE
from optimist.store.connection.router import Router
from optimist.store.store import Store

SWITCH_S = 0.0005  # how long a thread that computes may keep the event loop waiting, after each of its system calls


@dataclass(frozen=True)
class Worker:
    """Builds the application when called. It is pickled to each worker process."""

    settings: Settings  # with a Redis URL
    runtime: Path  # a folder that the replica's workers share

    def __call__(self) -> Middleware:
        metrics = ReplicaMetrics.of_this_worker(self.runtime, decisions.ROUTE_NAMES)

        @asynccontextmanager
        async def lifespan(app: FastAPI) -> AsyncIterator[None]:
            assert self.settings.redis_url
            async with Router(self.settings.redis_url.get_secret_value(), self.runtime / NOTICE) as router:
                await router.probe()
                deadline, seed = self.settings.deadline_ms / 1000, self.settings.seed
                middleware.engine = app.state.engine = Engine(Store(router), metrics, deadline, seed)
                background = [
                    asyncio.create_task(Housekeeper(middleware.engine).run()),
                    asyncio.create_task(router.watch()),
                    asyncio.create_task(capacity.watch(middleware.engine.store)),
                ]
                _stop_with_parent()
                _tune_memory()
                sys.setswitchinterval(SWITCH_S)
                yield
                for task in background:
                    task.cancel()
                await asyncio.wait(background)

        app = FastAPI(
            title="Optimist",
            version=version("optimist"),
            description=DESCRIPTION,
            lifespan=lifespan,
            docs_url=None,
            redoc_url=None,
            servers=[{"url": "."}],
            redirect_slashes=False,
            exception_handlers=failures.HANDLERS,
            generate_unique_id_function=lambda route: route.name,
        )
        keys = KEYS if listed_keys(self.settings.admin_key) else []
        app.state.runtime, app.state.access = self.runtime, Access(self.settings)
        app.include_router(decisions.documented(), dependencies=keys)
        app.include_router(experiments.router, dependencies=keys)
        app.include_router(experiments.unit_router, dependencies=keys)
        app.include_router(results.router, dependencies=keys)
        app.include_router(console.router)
        app.include_router(monitoring.guarded, dependencies=keys)
        app.include_router(monitoring.probes)
        middleware = Middleware(app, app.state.access, metrics, self.settings)
        return middleware


def _stop_with_parent() -> None:
    """Stop this worker when its supervisor dies.

    A worker that outlived a killed supervisor would keep the port from the next one.
    """
    if parent := multiprocessing.parent_process():
        loop = asyncio.get_running_loop()

        def stop() -> None:
            loop.remove_reader(parent.sentinel)
            signal.raise_signal(signal.SIGTERM)

        loop.add_reader(parent.sentinel, stop)


def _tune_memory() -> None:
    """Collect garbage rarely, since requests leave few cycles, and never among the objects made at start-up."""
    # Once glibc has freed a block of this size, it keeps smaller ones for reuse, and spares each array its page faults.
    np.empty(2**23, np.uint8)
    gc.freeze()
    gc.set_threshold(50_000)
