"""Sends the batches of several experiments to Redis together, so that they share a script call and an fsync."""

from collections import deque
from collections.abc import Sequence
from time import monotonic

from optimist.engine import background
from optimist.engine.queue import BATCH_S, ExperimentQueue
from optimist.store.messages import Commit, Reply
from optimist.store.store import Store

# A group is sent once its batches have taken this long to prepare, so that Redis works on it while the next is.
# A call costs both sides as much as several batches do, so shorter is slower.
COLLECT_S = 0.0015

# One group is sent in each turn of the event loop, so where other work makes turns this long it takes far more.
LONG_TURN_S = 0.005

Group = dict[ExperimentQueue, Commit]


class GroupCommit:
    """Collects a batch from each waiting queue, sends them in groups, and has each queue complete its own."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: deque[ExperimentQueue] = deque()
        self._is_scheduled = False
        self._scheduled_at = 0.0

    def add(self, queue: ExperimentQueue) -> None:
        """Commit a queue's next batch, once the requests that have already arrived are read."""
        self._waiting.append(queue)
        self._schedule()

    def _schedule(self) -> None:
        if not self._is_scheduled:
            self._is_scheduled, self._scheduled_at = True, monotonic()
            background.start(self._run())

    async def _run(self) -> None:
        self._is_scheduled = False
        while group := self._collect():
            await self._send(group)
            # A long queue goes on at once, and more requests are read while Redis works on it.
            if not any(map(ExperimentQueue.has_full_batch, group)):
                return

    def _collect(self) -> Group:
        group: Group = {}
        now = monotonic()
        ends = now + (BATCH_S if now - self._scheduled_at > LONG_TURN_S else COLLECT_S)
        while self._waiting and monotonic() < ends:
            queue = self._waiting.popleft()
            try:
                if queue.take():
                    group[queue] = queue.prepare()
                else:
                    background.start(self._catch_up_and_send(queue))
            except Exception as error:
                queue.fail(error)
        if self._waiting:
            self._schedule()
        # On shards, a script keeps to one experiment. Those for one node still share round trips.
        while len(group) > 1 and self._store.router.is_sharded:
            background.start(self._send(dict([group.popitem()])))
        return group

    async def _catch_up_and_send(self, queue: ExperimentQueue) -> None:
        try:
            commit = await queue.catch_up_and_prepare()
        except Exception as error:
            queue.fail(error)
        else:
            await self._send({queue: commit})

    async def _send(self, group: Group) -> None:
        for queue in group:
            queue.mark_sent()
        replies: Sequence[Reply | Exception]
        try:
            replies = await self._store.commit({queue.name: commit for queue, commit in group.items()})
        except Exception as error:
            replies = [error] * len(group)
        # All are answered before any folds, so that their callers and Redis can work meanwhile.
        answered = []
        for queue, reply in zip(group, replies, strict=True):
            try:
                if isinstance(reply, Exception):
                    raise reply
                queue.answer(reply)
                answered.append((queue, reply))
            except Exception as error:
                queue.fail(error)
        for queue, reply in answered:
            try:
                queue.complete(reply)
            except Exception as error:
                queue.fail(error)
