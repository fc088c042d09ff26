"""Takes one batch through Redis: scores it, commits it, folds the reply, and answers."""

import asyncio
import secrets
import time
from collections.abc import Callable

import numpy as np

from optimist.engine.choosing import Choosing
from optimist.engine.mirror import Mirror
from optimist.engine.rewarding import Rewarding
from optimist.engine.task import Task
from optimist.errors import InvalidRequestError, UnavailableError
from optimist.experiment.ask import awaits_shape, shaped_by
from optimist.experiment.stock import Stock
from optimist.store.frames import MICROSECONDS
from optimist.store.link.link import PATIENCE_S
from optimist.store.messages import Commit, Reply
from optimist.store.store import Loaded, Store
from optimist.vitals import Vitals

# A batch scored on a state older than this stands only if no one else has written since.
FRESH_S = 0.05

# Each refusal brings the worker up to date, so only a storm of edits can refuse a batch this often.
MOST_ROUNDS = 20


class Writer:
    def __init__(
        self,
        store: Store,
        mirror: Mirror,
        vitals: Vitals,
        rng: np.random.Generator,
        time_to_start: float,
        on_send: Callable[[], None],
    ) -> None:
        """Redis refuses a batch of decisions that it has not started on within `time_to_start` of `on_send`."""
        self._store, self._mirror, self._vitals, self._stock = store, mirror, vitals, Stock(rng)
        self._time_to_start, self._on_send = time_to_start, on_send
        self._id = secrets.token_bytes(8)
        self._work = 0.0
        self.commits = 0

    async def serve(self, tasks: list[Task]) -> float:
        """Answer the tasks, and return the seconds of work that it took, waiting aside."""
        self._work = 0.0
        must_be_current = time.monotonic() - self._mirror.synced_at > FRESH_S
        for _ in range(MOST_ROUNDS):
            state = await self._mirror.ready()
            if awaits_shape(state.model):
                state = await self._fix_shape(tasks)
            tasks = await self._commit(state, [task for task in tasks if not task.future.done()], must_be_current)
            if not tasks:
                return self._work
            must_be_current = False
        raise UnavailableError("The experiment kept changing under this request. Repeating it is safe.")

    async def _commit(self, state: Loaded, tasks: list[Task], must_be_current: bool) -> list[Task]:
        """One round trip. Returns the tasks that need another.

        Even a refusal waits for the reply, because it may rest on a definition that has since changed.
        """
        mirror, started = self._mirror, time.monotonic()
        choices = [task for task in tasks if task.chooses and not task.found]
        choosing = Choosing(state, choices, mirror.redis_time(), self._stock)
        rewarding = Rewarding(state, [task for task in tasks if not task.chooses or task.found])
        allowed = min(self._time_to_start if choices else PATIENCE_S, 0.9 * PATIENCE_S)
        self.commits += 1
        commit = Commit(
            writer=self._id,
            sequence=self.commits,
            deadline=int((mirror.redis_time() + allowed) * MICROSECONDS),
            revision=state.revision,
            position=state.position,
            must_be_current=must_be_current and bool(choices),
            reward=state.model.definition.config.reward,
            decisions=choosing.records,
            claims=choosing.claims,
            reports=rewarding.reports,
        )
        self._on_send()
        asked_at = time.monotonic()
        reply = await self._store.commit(mirror.name, commit)
        answered_at = time.monotonic()
        if reply.receipt:
            self._vitals.model_lag.observe(_lag(reply))
            rewarding.settle(reply.receipt)
            tasks = choosing.settle(reply.receipt)
        elif answered_at - asked_at > PATIENCE_S:
            # This process was stalled for so long that an earlier attempt's receipt may have expired.
            raise UnavailableError("Redis did not confirm the request in time. Repeating it is safe.")
        self._work += asked_at - started + time.monotonic() - answered_at
        await asyncio.sleep(0)  # the answers go out first, so callers get on while this folds
        started = time.monotonic()
        mirror.absorb(reply.tail, asked_at)
        self._work += time.monotonic() - started
        return tasks

    async def _fix_shape(self, tasks: list[Task]) -> Loaded:
        """Let the first acceptable request that involves features fix which ones the experiment has."""
        state = await self._mirror.current()
        for task in tasks:
            while task.chooses and awaits_shape(state.model):
                try:
                    shaped = shaped_by(state.model.definition, task.request)
                except InvalidRequestError as error:
                    task.finish(error)
                    break
                if not shaped:
                    break
                self._on_send()
                await self._store.define(self._mirror.name, shaped, state.revision, state.position)
                state = await self._mirror.current()
        return state


def _lag(reply: Reply) -> float:
    """The age of the oldest frame that the batch was scored without."""
    frames = reply.tail.frames
    if not frames or (reply.receipt and frames[0][0] == reply.receipt.at):
        return 0.0
    return max(reply.tail.now - frames[0][0], 0) / MICROSECONDS
