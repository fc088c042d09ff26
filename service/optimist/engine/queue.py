"""Serves one experiment's requests in batches, one batch at a time, with no timer.

Whatever arrives during one round trip to Redis forms the next batch, so a lone request waits for nothing,
and under load many requests share one script call.
"""

import logging
import math
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic

import numpy as np
from msgspec import Struct

from optimist import limits
from optimist.decisions.fallback import fallback
from optimist.decisions.request import may_fix_schema, with_schema_of
from optimist.engine import background
from optimist.engine.cache import ModelCache
from optimist.engine.choose import choose
from optimist.engine.deadline import Deadline
from optimist.engine.prefetch import Prefetcher
from optimist.engine.reward import reward
from optimist.engine.tasks import Answer, ChoiceTask, RewardTask
from optimist.engine.timers import Timers
from optimist.errors import (
    InternalError,
    InvalidRequestError,
    OptimistError,
    OverloadedError,
    UnavailableError,
    UnknownDecisionError,
    UnknownExperimentError,
    UnreadableError,
)
from optimist.metrics import ReplicaMetrics
from optimist.store.connection.router import TIMEOUT_S
from optimist.store.digest import Digest
from optimist.store.messages import Commit, Reply
from optimist.store.records import MICROSECONDS
from optimist.store.state import State
from optimist.store.store import Store

logger = logging.getLogger(__name__)

BATCH_S = 0.02  # a batch is sized to take about this long, so that a heavy experiment leaves time for the others
FULL_BATCH = 128  # a batch of this many gains little from waiting for more
BACKLOG_S = 2.0  # with more than this much work waiting, an experiment sheds new requests
FRESH_S = 0.05  # a batch scored on a state older than this stands only if no one else has written since
SLOW_SCORES = 2_000  # a request whose actions times its ranks exceed this is decided on a thread
MANY_ACTIONS = 300  # and so is one with more than this many
MAX_ATTEMPTS = 20  # each refusal brings the worker up to date, so only a storm of edits can cause this many

_ABANDONED = UnavailableError("The caller left before its turn came.")

Tasks = Sequence[ChoiceTask | RewardTask]


@dataclass(frozen=True, slots=True)
class QueueContext:
    """What the queues of one worker share."""

    store: Store
    metrics: ReplicaMetrics
    timers: Timers
    deadline_s: float  # how long a choice may wait for Redis
    on_waiting: Callable[[ExperimentQueue], None]  # is told that a queue has a batch to commit
    on_gone: Callable[[ExperimentQueue], None]  # is told that a queue is idle, and holds no experiment
    digests: dict[str, Digest]  # to fall back on, for experiments whose model is not loaded


class _PreparedBatch(Struct):
    """A batch between `prepare` and `complete`."""

    state: State
    commit: Commit
    answers: list[Answer]
    prepared_at: float
    work_s: float  # that it has taken of this worker so far


class ExperimentQueue:
    """One experiment's waiting requests.

    `GroupCommit` takes each batch through `take`, `prepare` or `catch_up_and_prepare`, `answer` and `complete`,
    or else `fail`.
    """

    def __init__(self, name: str, context: QueueContext, rng: np.random.Generator) -> None:
        self.name, self.cache, self._context = name, ModelCache(context.store, name), context
        self.commits = 0
        self._id = secrets.token_bytes(8)
        self._prefetcher = Prefetcher(rng)
        self._deadline = Deadline(
            context.timers, context.deadline_s, self._stall, self._answer_overdue, lambda: self.cache.is_computing
        )
        self._waiting: list[ChoiceTask | RewardTask] = []
        self._choices: list[ChoiceTask] = []  # of the batch that is under way
        self._rewards: list[RewardTask] = []
        self._batch: _PreparedBatch | None = None
        self.is_busy = False  # it has a batch under way, or is waiting to start one
        self._is_stalled = False
        self._cost_s = BATCH_S / 16  # of one request, as last measured

    def has_full_batch(self) -> bool:
        """Say whether so many requests are waiting that the next batch should start at once."""
        return len(self._waiting) >= FULL_BATCH

    def submit(self, tasks: Tasks) -> None:
        """Queue tasks of one kind, or answer them at once if Redis is stalled or the queue is full."""
        waiting = len(self._waiting)
        if self._is_stalled and type(tasks[0]) is ChoiceTask:
            self._fall_back(tasks)  # the batch that is under way will find out when Redis is back
        elif waiting >= limits.BATCH_REQUESTS and (
            waiting + len(tasks) > limits.QUEUED_REQUESTS or waiting * self._cost_s > BACKLOG_S
        ):
            error = OverloadedError(f"{waiting:,} requests are waiting for this experiment. Try again shortly.")
            for task in tasks:
                task.finish(error)
        else:
            self._waiting += tasks
            if not self.is_busy:
                self.is_busy = True
                self._context.on_waiting(self)

    def take(self) -> bool:
        """Take the next batch off the queue, and say whether it can be prepared at once."""
        waiting, choices, rewards = self._waiting, self._choices, self._rewards
        self._deadline.begin_batch(is_retry=bool(waiting and waiting[0].attempts))
        room, count = min(BATCH_S / self._cost_s, limits.BATCH_REQUESTS), 0
        for task in waiting:
            count += 1
            if isinstance(task, RewardTask):
                rewards.append(task)
                room -= 1
            elif task.caller.has_left:
                task.finish(_ABANDONED)
            else:
                choices.append(task)
                room -= task.request.get("top") or 1  # each rank is a decision, with its own work and record
            if room < 1:
                break
        del waiting[:count]
        self._context.metrics.batch_size.observe(len(choices) + len(rewards))
        state = self.cache.state
        if not state or self.cache.is_behind:
            return False
        return not choices or not (self._may_fix_schema(state) or self._is_slow(state))

    async def catch_up_and_prepare(self) -> Commit:
        """Read the rest of the log, let a first request fix which features the experiment has, and `prepare`."""
        taken_at = monotonic()
        self._deadline.begin_round_trip()
        state = await self.cache.ready()
        if self._may_fix_schema(state):
            state = await self.cache.synced(since=taken_at)
        for task in self._choices:
            try:
                while fixed := with_schema_of(state.model, task.request):
                    self._deadline.begin_round_trip()
                    await self._context.store.define(self.name, fixed, state.revision, state.position)
                    state = await self.cache.synced()
            except InvalidRequestError as error:
                task.finish(error)
        for task in self._choices:
            if task.caller.has_left:
                task.finish(_ABANDONED)
        self._choices = [task for task in self._choices if task.result is None]
        return await self.cache.compute(self.prepare) if self._choices and self._is_slow(state) else self.prepare()

    def prepare(self) -> Commit:
        """Run `choose` and `reward` on the batch, and return its commit."""
        started, cache, choices = monotonic(), self.cache, self._choices
        state, now = cache.state, cache.redis_time()
        assert state
        self.commits += 1
        commit, answers = Commit(self._id, self.commits, state.revision, state.position), []
        if choices:
            commit.must_be_current = started - cache.synced_at > FRESH_S and not choices[0].attempts
            answers.append(choose(state, choices, commit, self._prefetcher, now))
        if self._rewards:
            answers.append(reward(state, self._rewards, commit, now))
        ended = monotonic()
        self._batch = _PreparedBatch(state, commit, answers, ended, ended - started)
        return commit

    def mark_sent(self) -> None:
        """Start the clock on the batch.

        Redis has less time to start on it than to answer, so that a choice which has fallen back is not also logged.
        """
        assert self._batch
        commit, seconds = self._batch.commit, 0.9 * TIMEOUT_S
        if commit.records or commit.claims:
            seconds = min(seconds, 0.75 * self._context.deadline_s)
        commit.start_by = int((self.cache.redis_time() + seconds) * MICROSECONDS)
        self._deadline.begin_round_trip()

    def answer(self, reply: Reply) -> None:
        """Answer the requests that a reply settles."""
        started, batch, self._is_stalled = monotonic(), self._batch, False
        assert batch
        if receipt := reply.receipt:
            for answer in batch.answers:
                answer(receipt)
            self._context.metrics.model_lag.observe(reply.lag())
        elif started - batch.prepared_at > TIMEOUT_S:
            # This process was held up for so long that an earlier attempt's receipt may have expired.
            raise UnavailableError("Redis did not confirm the request in time. Repeating it is safe.")
        batch.work_s += monotonic() - started

    def complete(self, reply: Reply) -> None:
        """Fold the reply into the model, and queue again the requests that it did not settle."""
        started, batch = monotonic(), self._batch
        assert batch
        self.cache.fold(batch.state, batch.commit.position, reply, batch.prepared_at)
        tasks: Tasks = [*self._choices, *self._rewards]
        for task in tasks:
            if task.result is None:
                self._retry([task for task in tasks if task.result is None])
                break
        self._cost_s = max((batch.work_s + monotonic() - started) / (len(tasks) or 1), self._cost_s / 4)
        self._end_batch()

    def fail(self, cause: Exception) -> None:
        """Answer the batch with an error or, if Redis is unavailable, its choices with fallbacks."""
        tasks: Tasks = [*self._choices, *self._rewards]
        error, self._is_stalled = self._reported(cause), False
        is_gone = isinstance(error, UnknownExperimentError)
        if is_gone:
            if self._batch and self._batch.state is self.cache.state:  # or else it may have been created anew
                self.cache.clear()
        elif isinstance(error, UnreadableError):
            self.cache.state = None  # so that it joins no group until it can be loaded
            if self._context.digests.pop(self.name, None):
                background.start(self._context.store.drop_digest(self.name))
        elif isinstance(error, UnavailableError):
            # Those that queued up meanwhile have waited long enough.
            tasks, self._waiting = [*tasks, *self._waiting], []
            self._fall_back(tasks)
        for task in tasks:
            names_decision = type(task) is RewardTask and task.request.decision_id is not None
            task.finish(UnknownDecisionError() if is_gone and names_decision else error)
        self._end_batch()

    def _may_fix_schema(self, state: State) -> bool:
        return state.model.lacks_context and may_fix_schema(state.model, [task.request for task in self._choices])

    def _is_slow(self, state: State) -> bool:
        """Say whether its choices could hold up other experiments. Batches of several are cut to size already."""
        request, model = self._choices[0].request, state.model
        actions = len(request.get("actions") or model.learner.arms.ids)
        if model.has_features and (actions > MANY_ACTIONS or self._cost_s > BATCH_S or state.is_slow):
            return True
        return actions * (request.get("top") or 1) > SLOW_SCORES

    def _retry(self, tasks: Tasks) -> None:
        for task in tasks:
            task.attempts += 1
            if task.attempts == MAX_ATTEMPTS:
                self._fall_back([task])
                task.finish(UnavailableError("The experiment kept changing under this request. Repeating it is safe."))
        self._waiting[:0] = [task for task in tasks if task.result is None]

    def _end_batch(self) -> None:
        self._choices, self._rewards, self._batch, self.is_busy = [], [], None, bool(self._waiting)
        self._deadline.end_batch(is_last=not self.is_busy)
        if self.is_busy:
            self._context.on_waiting(self)
        elif not self.cache.last_known:
            self._context.on_gone(self)

    def _stall(self) -> None:
        if self.cache.last_known or self.name in self._context.digests:
            self._is_stalled = True
            self._answer_overdue(math.inf)

    def _answer_overdue(self, arrival: float) -> None:
        """Answer the choices that had arrived by then, without Redis."""
        overdue = [task for task in self._choices + _choices(self._waiting) if task.arrived <= arrival]
        self._fall_back(overdue)
        error = UnavailableError("Redis did not answer in time, and this replica has yet to load the experiment.")
        for task in overdue:
            task.finish(error)
        self._waiting = [task for task in self._waiting if task.result is None]

    def _fall_back(self, tasks: Tasks) -> None:
        model = self.cache.last_known
        means: dict[str, float] | None = {} if self.cache.is_computing else None  # its evidence is changing meanwhile
        if not model and (digest := self._context.digests.get(self.name)):
            model, means = digest.blank_model(), digest.means
        for task in _choices(tasks):
            if model and task.result is None:
                try:
                    task.finish(task.unexposed or fallback(model, task.request, self.cache.redis_time(), means))
                    self._context.metrics.fallbacks.add()
                except Exception as cause:
                    task.finish(self._reported(cause))

    def _reported(self, cause: Exception) -> OptimistError:
        if isinstance(cause, OptimistError):
            return cause
        logger.error("Experiment %r: a request failed.", self.name, exc_info=cause)
        return InternalError()


def _choices(tasks: Tasks) -> list[ChoiceTask]:
    return [task for task in tasks if type(task) is ChoiceTask]
