"""The requests of one experiment that share a script call: scored, then committed, then answered."""

import time

from optimist.engine.choose import Choosing
from optimist.engine.prefetch import Stock
from optimist.engine.reward import Rewarding
from optimist.engine.tasks import Task
from optimist.errors import UnavailableError
from optimist.store.connection.router import PATIENCE_S
from optimist.store.frames import MICROSECONDS
from optimist.store.messages import Commit, Reply
from optimist.store.state import State


class Batch:
    """Even a refusal waits for Redis's reply, because it may rest on a definition that has since changed."""

    def __init__(self, state: State, tasks: list[Task], now: float, stock: Stock, must_be_current: bool) -> None:
        self.state, self.position, self._revision, self._tasks = state, state.position, state.revision, tasks
        choices = [task for task in tasks if task.chooses and not task.found]
        self._choosing = Choosing(state, choices, now, stock) if choices else None
        self._must_be_current = must_be_current and bool(choices)
        self._rewarding = None
        if len(choices) < len(tasks):
            self._rewarding = Rewarding(state, [task for task in tasks if not task.chooses or task.found])
        self.sent_at = 0.0

    def commit(self, writer: bytes, sequence: int, now: float, time_to_start: float) -> Commit:
        """Redis refuses decisions that it has not started on within `time_to_start`."""
        choosing, rewarding, self.sent_at = self._choosing, self._rewarding, time.monotonic()
        allowed = min(time_to_start if choosing else PATIENCE_S, 0.9 * PATIENCE_S)
        return Commit(
            self.state.name,
            writer,
            sequence,
            int((now + allowed) * MICROSECONDS),
            self._revision,
            self.position,
            self._must_be_current,
            rewarding.rules if rewarding else (),
            choosing.records if choosing else b"",
            choosing.claims if choosing else [],
            rewarding.feedback if rewarding else [],
        )

    def settle(self, reply: Reply) -> list[Task]:
        """Answer the tasks, and return those that need another round."""
        if not reply.receipt:
            if time.monotonic() - self.sent_at > PATIENCE_S:
                # This process was stalled for so long that an earlier attempt's receipt may have expired.
                raise UnavailableError("Redis did not confirm the request in time. Repeating it is safe.")
            return self._tasks
        if self._rewarding:
            self._rewarding.settle(reply.receipt)
        return self._choosing.settle(reply.receipt) if self._choosing else []
