"""The service's own engine and scripts on a real Redis, in this process and on a clock that the caller sets."""

import asyncio
import tempfile
from contextlib import ExitStack
from pathlib import Path

from optimist.decisions.imported import Import
from optimist.engine.engine import Engine
from optimist.errors import OptimistError
from optimist.experiments.change import Change
from optimist.experiments.config import Config
from optimist.management import admin, automation, imports, units
from optimist.management.housekeeping import Housekeeper
from optimist.metrics import ReplicaMetrics
from optimist.reports.report import Report, report_on
from optimist.schema.requests import ExposeRequest, RewardRequest
from optimist.store.connection.router import Router
from optimist.store.store import Store

START = 1_700_000_000.0  # in the past, so that the real clock never overtakes it
DAY = 86_400


class _ClockedStore(Store):
    now = START

    def _run(self, script, name, args, *blobs, **options):
        return super()._run(script, name, {**args, "now": round(self.now * 1e6)}, *blobs, **options)


class ClockedExperiment:
    """One experiment, which is deleted at the end. Answers are as the API's, and an error is an exception object."""

    def __init__(self, redis_url: str, name: str, seed: int = 0) -> None:
        self._url, self.name, self._seed = redis_url, name, seed

    def __enter__(self):
        async def connect():
            router = Router(self._url)
            self._store = _ClockedStore(router)
            self._metrics = ReplicaMetrics.of_this_worker(folder, [])
            self._engine = Engine(self._store, self._metrics, 600, self._seed)
            return router

        self._stack = ExitStack()
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        self._run = self._stack.enter_context(asyncio.Runner()).run
        router = self._run(connect())
        self._stack.callback(lambda: self._run(router.__aexit__()))
        self._stack.callback(lambda: self._run(self._store.delete(self.name)))
        return self

    def __exit__(self, *_) -> None:
        self._stack.close()

    @property
    def now(self) -> float:
        return self._store.now

    @property
    def model(self):
        return self._run(self._engine.current(self.name)).model

    @property
    def deciding_model(self):
        """The model as choices see it, which may be behind."""
        return self._engine.last_known(self.name)

    def read(self, reader):
        return self._run(self._engine.read(self.name, reader))

    def survey(self) -> None:
        """Look at every experiment's progress, as the housekeeper does on each tick."""
        self._run(Housekeeper(self._engine).survey())

    def as_new_replica_knows_it(self):
        """Return the model that a worker could fall back on once it has surveyed Redis, and before any visit."""

        async def start():
            engine = Engine(self._store, self._metrics, 600, self._seed)
            await Housekeeper(engine).survey()
            return engine.last_known(self.name)

        return self._run(start())

    def wait(self, seconds: float) -> None:
        """Move the clock on, and free what has expired as the housekeeper would."""
        self._store.now += seconds
        while not self._run(self._store.sweep(self.name))[1]:
            pass
        self._run(self._engine.current(self.name))

    def put(self, **config) -> ClockedExperiment:
        self._run(admin.put(self._engine, self.name, Config.model_validate(config), "test", None, dry_run=False))
        return self

    def patch(self, **change) -> None:
        self._run(admin.edit(self._engine, self.name, Change.model_validate(change).applied_to, "test", None))

    def choose(self, requests: int | list[dict]) -> list:
        each = [{}] * requests if isinstance(requests, int) else requests
        return self._submit(self._engine.choose_all, [{"experiment": self.name, **fields} for fields in each])

    def reward(self, requests: list[dict]) -> list:
        return self._submit(self._engine.reward_all, [RewardRequest(experiment=self.name, **r) for r in requests])

    def expose(self, requests: list[dict]) -> list:
        return self._submit(self._engine.reward_all, [ExposeRequest(experiment=self.name, **r) for r in requests])

    def import_results(self, **body) -> str:
        return self._run(imports.import_results(self._engine, self.name, Import.model_validate(body)))["status"]

    def arm_of(self, unit) -> str | None:
        try:
            return self._run(units.arm_of(self._engine, self.name, str(unit)))
        except OptimistError:
            return None

    def act(self) -> None:
        """Take the automatic actions that are due, as the housekeeper would."""
        self._run(automation.act(self._engine, self.name))

    def changes(self) -> list:
        return [change for _, change in self._run(self._store.changes(self.name))]

    def report(self, model=None, segment="") -> Report:
        return report_on(model or self.model, self.now, self._run(self._store.usage(self.name)).outcomes, segment)

    def _submit(self, submit, requests: list) -> list:
        async def send():
            results = []
            for start in range(0, len(requests), 1000):
                answered = asyncio.get_running_loop().create_future()
                submit(requests[start : start + 1000], answered.set_result)
                results += await answered
            return results

        results = self._run(send())
        self._store.now += 0.01
        return results
